//! Folds each chain of views into the layout of an operand.

use super::Simplifier;
use crate::exec::clamped_spans;
use crate::op::View;
use crate::passes::plan::{Operand, Step};
use crate::{Layout, Op};

impl Simplifier<'_> {
    pub(super) fn view(&mut self, step: Step) -> Operand {
        let (source, shape) = (&step.args[0], &self.plan.specs[step.outs[0]].shape);
        let Op::View(view) = &step.op else { unreachable!("the caller matched a view") };
        match (view, source.viewed(view, shape).filter(|_| *view != View::Bitcast)) {
            (View::Reshape | View::Strided { .. }, Some(result)) if self.plan.is_free(&result) => {
                result
            }
            (View::Reshape, None) if self.plan.dense[source.value] => {
                let (spec, layout) = (self.plan.spec(source), Layout::dense(shape));
                let (dtype, out) = (spec.dtype, self.plan.new_value(spec, true));
                let copy = self.add_one(Step::copy(source.clone(), dtype, out));
                Operand::new(copy.value, layout)
            }
            // Only the run can tell whether these must copy.
            (View::Reshape | View::Strided { .. }, _) | (_, None) => self.add_one(step),
            (_, Some(result)) => result,
        }
    }

    /// A slice whose starts turn out to be constants is a view like any other.
    pub(super) fn slice(&mut self, mut step: Step) -> Operand {
        let Op::Slice { steps, spans } = &step.op else {
            unreachable!("the caller matched a slice")
        };
        let starts: Option<Vec<_>> =
            step.args[1..].iter().map(|start| self.scalar(start)).collect();
        let Some(starts) = starts else { return self.add_one(step) };
        step.op = Op::View(View::Slice(clamped_spans(step.args[0].shape(), &starts, spans, steps)));
        step.args.truncate(1);
        self.view(step)
    }

    /// An update reads through a copy that only joins axes which it fills, by splitting them in
    /// its target. Repeated attention heads reach their cache that way.
    pub(super) fn update(&mut self, mut step: Step) -> Operand {
        let (target, block) = (&step.args[0], &step.args[1]);
        if target.shape() == block.shape() {
            return block.clone();
        }
        let shape = target.layout.shape.clone();
        if let Some(args) = self.without_copy(target, block, &step.args[2..]) {
            self.plan.specs[step.outs[0]].shape = args[0].layout.shape.clone();
            step.args = args;
        }
        self.add_one(step).viewed(&View::Reshape, &shape).expect("a row-major result")
    }

    fn without_copy(
        &self,
        target: &Operand,
        block: &Operand,
        starts: &[Operand],
    ) -> Option<Vec<Operand>> {
        let original = &self.source(block).filter(|source| source.is_copy())?.args[0];
        let mut pieces = block.layout.pieces(&original.layout.run_sizes());
        let block = self.plan.compose(original, &block.split(&pieces).layout)?;
        for (pieces, &size) in pieces.iter_mut().zip(target.shape()) {
            match &mut pieces[..] {
                [only] => *only = size,
                several => (several.iter().product::<usize>() == size).then_some(())?,
            }
        }
        // Along an axis that the block fills, any start is clamped to zero.
        let starts = starts
            .iter()
            .zip(&pieces)
            .flat_map(|(start, pieces)| std::iter::repeat_n(start.clone(), pieces.len()));
        Some([target.split(&pieces), block].into_iter().chain(starts).collect())
    }
}
