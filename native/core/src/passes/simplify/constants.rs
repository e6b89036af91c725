//! Gives equal constants one value, and folds small steps that read only constants.

use super::{Operands, Simplifier};
use crate::op::View;
use crate::passes::plan::{Operand, Step};
use crate::{Array, Result, Scalar, Spec, Value};

impl Simplifier<'_> {
    pub(super) fn constant(&mut self, array: Array) -> Operand {
        let mut stored = array.without_broadcast();
        if stored.size() == 1 {
            let scalar = Spec { dtype: array.dtype(), shape: Default::default() };
            stored = stored.viewed(&View::Reshape, &scalar).expect("one element has any view");
        }
        let value = *self.interned.entry(stored).or_insert_with_key(|stored| {
            let value = self.plan.new_value(stored.spec(), stored.layout().is_row_major());
            self.plan.constants.insert(value, stored.clone());
            value
        });
        self.plan.whole(value).broadcast(array.shape())
    }

    /// Constants in place of values that have no elements.
    pub(super) fn empty(&mut self, values: &[Value]) -> Result<Operands> {
        values
            .iter()
            .map(|&value| Ok(self.constant(Array::filled_by(&self.plan.specs[value], |_| Ok(()))?)))
            .collect()
    }

    /// The one number that the operand holds everywhere, if that is known.
    pub(super) fn scalar(&self, operand: &Operand) -> Option<Scalar> {
        self.plan.constants.get(&operand.value).filter(|_| operand.distinct() == 1)?;
        self.plan.constant(operand)?.uniform_value()
    }

    pub(super) fn fold(&mut self, step: &Step) -> Option<()> {
        step.args.iter().all(|arg| self.plan.constants.contains_key(&arg.value)).then_some(())?;
        let args = step.args.iter().map(|arg| self.plan.constant(arg)).collect::<Option<_>>()?;
        let specs = step.outs.iter().map(|&out| self.plan.specs[out].clone());
        for (&out, array) in step.outs.iter().zip(self.evaluator.run(&step.op, args, specs)?) {
            let operand = self.constant(array);
            self.folded.insert(out, operand);
        }
        Some(())
    }
}
