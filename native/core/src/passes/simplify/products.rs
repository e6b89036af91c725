//! Lets a matrix product read its operands where they are, and write in the order that is wanted.

use super::Simplifier;
use crate::expr::Form;
use crate::graph::Values;
use crate::op::View;
use crate::passes::plan::{Operand, Step};
use crate::{DType, Kernel, Op, Shape};

/// With fewer rows or columns, a product streams one operand, and which one matters.
const MIN_SWAPPED: usize = 8;

/// `[batch.., m.., k..]` by `[batch.., k.., n..]`.
struct Product {
    sides: [Operand; 2],
    batch: usize,
    contracted: usize,
}

impl Simplifier<'_> {
    pub(super) fn product(&mut self, step: Step) -> Operand {
        let mut product = Product::of(&step).expect("the caller matched a product");
        for side in 0..2 {
            // A conversion may come before a copy, or after it.
            self.skip_conversion(&mut product.sides[side]);
            self.skip_copy(&mut product, side);
            self.skip_conversion(&mut product.sides[side]);
        }
        // Batches that share their right operand are more rows for it.
        while let Some(axis) = product.batch.checked_sub(1)
            && product.sides[1].layout.strides[axis] == 0
        {
            product.sides[1].layout.shape.remove(axis);
            product.sides[1].layout.strides.remove(axis);
            product.batch = axis;
        }
        self.add_product(product, step.outs)
    }

    /// The transpose of a product that nothing else reads, as the product of the transposes.
    pub(super) fn swapped_product(&mut self, view: &Step, single_use: bool) -> Option<Operand> {
        let (Op::View(View::Transpose(axes)), true) = (&view.op, single_use) else { return None };
        let Product { sides: [a, b], batch, contracted } =
            Product::of(self.source(&view.args[0])?)?;
        let (k_start, n_start, rank) =
            (a.shape().len() - contracted, batch + contracted, axes.len());
        let is_wide = |sizes: &[usize]| sizes.iter().product::<usize>() >= MIN_SWAPPED;
        let swaps = view.args[0] == self.plan.whole(view.args[0].value)
            && axes.iter().copied().eq((0..batch).chain(k_start..rank).chain(batch..k_start))
            && is_wide(&a.shape()[batch..k_start])
            && is_wide(&b.shape()[n_start..]);
        swaps.then(|| {
            let left =
                b.transposed((0..batch).chain(n_start..b.shape().len()).chain(batch..n_start));
            let right =
                a.transposed((0..batch).chain(k_start..a.shape().len()).chain(batch..k_start));
            self.add_product(Product { sides: [left, right], batch, contracted }, view.outs.clone())
        })
    }

    fn add_product(
        &mut self,
        Product { sides, batch, contracted }: Product,
        outs: Values,
    ) -> Operand {
        let (a, b) = (sides[0].shape(), sides[1].shape());
        let shape =
            a[..a.len() - contracted].iter().chain(&b[batch + contracted..]).copied().collect();
        let wanted = std::mem::replace(&mut self.plan.specs[outs[0]].shape, shape);
        let op = Op::Kernel(Kernel::Dot { batch, contracted, epilogue: None });
        let result = self.add_one(Step { op, args: sides.into(), outs });
        result.viewed(&View::Reshape, &wanted).expect("a row-major result")
    }

    /// Products read f16 and bf16 themselves.
    fn skip_conversion(&self, side: &mut Operand) -> Option<()> {
        let source = self.source(side)?;
        let [from, to] = source.plain_map()?.terms[..] else { return None };
        let widens = matches!(
            (from.form, from.dtype, to.form, to.dtype),
            (Form::Input(0), DType::F16 | DType::BF16, Form::Cast(_), DType::F32)
        );
        *side = self.plan.compose(source.args.first().filter(|_| widens)?, &side.layout)?;
        Some(())
    }

    /// Reads through a copy that only joins axes, by splitting them again in both operands.
    /// Attention heads are joined that way, and repeated ones are broadcast and then joined.
    fn skip_copy(&self, product: &mut Product, side: usize) -> Option<()> {
        let (own, other) = (&product.sides[side], &product.sides[1 - side]);
        let original = &self.source(own).filter(|source| source.is_copy())?.args[0];
        let pieces = own.layout.pieces(&original.layout.run_sizes());
        let k_starts = [product.sides[0].shape().len() - product.contracted, product.batch];
        let (batch, contracted) =
            (&pieces[..product.batch], &pieces[k_starts[side]..][..product.contracted]);

        let mut theirs: Vec<Shape> = other.shape().chunks(1).map(Shape::from_slice).collect();
        theirs[..batch.len()].clone_from_slice(batch);
        theirs[k_starts[1 - side]..][..contracted.len()].clone_from_slice(contracted);

        let mut sides =
            [self.plan.compose(original, &own.split(&pieces).layout)?, other.split(&theirs)];
        sides.rotate_left(side);
        let [batch, contracted] = [batch, contracted].map(|axes| axes.iter().map(Shape::len).sum());
        *product = Product { sides, batch, contracted };
        Some(())
    }
}

impl Product {
    fn of(step: &Step) -> Option<Self> {
        let Op::Kernel(Kernel::Dot { batch, contracted, epilogue: None }) = step.op else {
            return None;
        };
        Some(Self { sides: [step.args[0].clone(), step.args[1].clone()], batch, contracted })
    }
}
