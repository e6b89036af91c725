//! Moves steps that give the same result on every turn out of their loops.
//!
//! A loop may make no turn, so a step that can fail stays. Nothing leaves a branch.

use super::plan::{Plan, Step};
use crate::op::Control;

/// What is hoisted is held for the whole loop. This many bytes may be, for each loop.
const BUDGET: usize = 128 << 20;
/// A larger result is hoisted only if it is no larger than what it is computed from.
const SMALL: usize = 1 << 20;

struct Scope {
    start: usize,
    /// The least depth that a step of this scope may move to.
    floor: usize,
    hoisted_bytes: usize,
}

pub fn run(plan: &mut Plan) {
    // A value's depth is the number of scopes around its definition.
    let (mut depths, mut open) = (vec![0; plan.specs.len()], Vec::<Scope>::new());
    // Each step goes just before the step at its place.
    let mut places: Vec<usize> = (0..plan.steps.len()).collect();
    for (i, step) in plan.steps.iter().enumerate() {
        let mut depth = open.len();
        if let Some(marker) = step.control() {
            open.truncate(depth - usize::from(marker.closes_scope()));
            if marker.opens_scope() {
                let floor = if marker == Control::Loop {
                    open.last().map_or(0, |scope| scope.floor)
                } else {
                    open.len() + 1
                };
                open.push(Scope { start: i, floor, hoisted_bytes: 0 });
            }
            depth = open.len();
        } else if let Some(innermost) = open.last() {
            let least =
                step.args.iter().map(|arg| depths[arg.value]).fold(innermost.floor, usize::max);
            if let Some(scope) = open.get_mut(least)
                && let Some(bytes) =
                    held_bytes(plan, step).filter(|bytes| scope.hoisted_bytes + bytes <= BUDGET)
            {
                scope.hoisted_bytes += bytes;
                (places[i], depth) = (scope.start, least);
            }
        }
        step.outs.iter().for_each(|&out| depths[out] = depth);
    }
    if !places.is_sorted() {
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by_key(|&i| (places[i], places[i] == i));
        plan.reorder(order);
    }
}

/// The memory that hoisting the step would hold, if it may be hoisted.
fn held_bytes(plan: &Plan, step: &Step) -> Option<usize> {
    let written: usize = step.outs.iter().map(|&out| plan.specs[out].bytes()).sum();
    let read = step.args.iter().map(|arg| plan.bytes_read(arg)).fold(0, usize::saturating_add);
    (!step.can_fail() && written <= SMALL.max(read)).then_some(if step.is_view() {
        0
    } else {
        written
    })
}
