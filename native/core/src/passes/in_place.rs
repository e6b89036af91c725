//! Takes small views of a value that gets updated as soon as that value exists. A reader that
//! must come after the update then holds only its view, which the executor can copy aside
//! instead of copying the whole target.

use rustc_hash::FxHashMap;

use super::plan::{Operand, Plan, Step};
use crate::graph::Values;
use crate::op::Control;
use crate::{Op, Value};

pub fn run(plan: &mut Plan) {
    let (mut steps, mut outputs) =
        (std::mem::take(&mut plan.steps), std::mem::take(&mut plan.outputs));
    let mut updated = vec![false; plan.specs.len()];
    let mut views: FxHashMap<Value, Vec<Step>> = FxHashMap::default();
    let mut take_early = |plan: &mut Plan, updated: &[bool], operand: &mut Operand| {
        let is_small = || {
            operand.distinct() <= plan.specs[operand.value].size() / 2 && operand.layout.size() > 0
        };
        if updated[operand.value] && is_small() && !plan.constants.contains_key(&operand.value) {
            let view = plan.new_value(plan.spec(operand), false);
            let (op, whole) = (Op::View(operand.view()), plan.whole(operand.value));
            views.entry(operand.value).or_default().push(Step {
                op,
                args: vec![whole],
                outs: Values::from_slice(&[view]),
            });
            *operand = plan.whole(view);
        }
    };
    for step in &mut steps {
        // A loop may update any of its state.
        let targets = if step.control() == Some(Control::Loop) {
            step.args.len()
        } else {
            step.op.overwrites_first_argument().into()
        };
        step.args[..targets].iter().for_each(|target| updated[target.value] = true);
        step.args.iter_mut().for_each(|arg| take_early(plan, &updated, arg));
    }
    outputs.iter_mut().for_each(|output| take_early(plan, &updated, output));
    plan.outputs = outputs;
    if views.is_empty() {
        return plan.steps = steps;
    }

    plan.steps.extend(plan.params.iter().filter_map(|param| views.remove(param)).flatten());
    for step in steps {
        let outs = step.outs.clone();
        plan.steps.push(step);
        plan.steps.extend(outs.iter().filter_map(|out| views.remove(out)).flatten());
    }
}
