//! Reductions over any axes.

use super::{Builder, pick, split_axes};
use crate::expr::{Expr, Fold, Form};
use crate::{Axes, DType, Kernel, Result, Scalar, Shape, Value, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    Fold(Fold),
    All,
    Any,
}

impl Builder {
    pub fn reduce(
        &mut self,
        aggregate: Aggregate,
        x: Value,
        axes: &[isize],
        keep_axes: bool,
        out: DType,
    ) -> Result<Value> {
        let (shape, from) = (self.shape(x), self.dtype(x));
        let (axes, kept) = split_axes(axes, shape.len())?;
        let mut expr = Expr::default();
        let input = expr.push(Form::Input(0), from);
        let (fold, term) = match aggregate {
            Aggregate::Fold(fold) => (fold, expr.widen(input, out)),
            Aggregate::All => (Fold::Min, expr.truth(input)),
            Aggregate::Any => (Fold::Max, expr.truth(input)),
        };
        check_fold(fold, expr.dtype(term))?;
        expr.outputs.push(term);

        let result = if axes.iter().any(|&axis| shape[axis] == 0) {
            let identity = match aggregate {
                Aggregate::Fold(Fold::Sum) | Aggregate::Any => 0,
                Aggregate::Fold(Fold::Product) | Aggregate::All => 1,
                _ => return Err(crate::invalid!("an empty axis has no {}", fold.name())),
            };
            self.full(Scalar::Integer(identity), out, &ones_at(&shape, &axes))?
        } else {
            let folded = self.fold(expr, &[x], shape.clone(), fold, axes)?;
            self.cast(folded, out)?
        };
        if keep_axes { Ok(result) } else { self.reshape(result, &pick(&shape, &kept)) }
    }

    /// The kernel itself, for axes that are not empty. Its result is of the expression's lane.
    pub(super) fn fold(
        &mut self,
        expr: Expr,
        args: &[Value],
        shape: Shape,
        fold: Fold,
        mut axes: Axes,
    ) -> Result<Value> {
        crate::Spec::new(DType::U8, &shape)?;
        axes.sort_unstable();
        let (lane, result) = (expr.dtype(expr.outputs[0]).lane(), ones_at(&shape, &axes));
        self.kernel(Kernel::Reduce { expr, shape, fold, axes }, args, lane, &result)
    }
}

pub(super) fn check_fold(fold: Fold, dtype: DType) -> Result<()> {
    ensure!(fold.step().accepts(dtype.kind()), "{} is not defined for type {dtype}", fold.name());
    Ok(())
}

fn ones_at(shape: &[usize], axes: &[usize]) -> Shape {
    let mut shape = Shape::from_slice(shape);
    for &axis in axes {
        shape[axis] = 1;
    }
    shape
}
