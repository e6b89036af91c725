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
}
