//! Common subexpressions: finds an equal step whose results are still in scope.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::op::Control;
use crate::passes::plan::{Plan, Step};

#[derive(Default)]
pub struct Seen {
    /// Positions of steps, by their hash.
    positions: FxHashMap<u64, usize>,
    /// The hashes of the steps in sight, in order, and where each open scope starts among them.
    hashes: Vec<u64>,
    scopes: Vec<usize>,
}

impl Seen {
    pub fn pass(&mut self, marker: Control) {
        if marker.closes_scope() {
            for hash in self.hashes.drain(self.scopes.pop().expect("a balanced graph")..) {
                self.positions.remove(&hash);
            }
        }
        if marker.opens_scope() {
            self.scopes.push(self.hashes.len());
        }
    }

    /// The position of a step equal to `step`. If there is none, `step` must come next in `plan`.
    pub fn find_or_note(&mut self, step: &Step, plan: &Plan) -> Option<usize> {
        let hash = FxBuildHasher.hash_one((&step.op, &step.args, &plan.specs[step.outs[0]]));
        let specs = |step: &Step| step.outs.clone().into_iter().map(|out| &plan.specs[out]);
        let equal = |other: &Step| {
            other.op == step.op && other.args == step.args && specs(other).eq(specs(step))
        };
        let found =
            self.positions.get(&hash).copied().filter(|&position| equal(&plan.steps[position]));
        if found.is_none() {
            self.positions.insert(hash, plan.steps.len());
            self.hashes.push(hash);
        }
        found
    }
}
