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

    /// The position of a step equal to `step`, with results like its own. Otherwise its hash.
    pub fn find(&self, step: &Step, plan: &Plan) -> Result<usize, u64> {
        let hash = FxBuildHasher.hash_one((&step.op, &step.args, &plan.specs[step.outs[0]]));
        let specs = |step: &Step| step.outs.clone().into_iter().map(|out| &plan.specs[out]);
        let equal = |other: &Step| {
            other.op == step.op && other.args == step.args && specs(other).eq(specs(step))
        };
        self.positions
            .get(&hash)
            .copied()
            .filter(|&position| equal(&plan.steps[position]))
            .ok_or(hash)
    }

    pub fn note(&mut self, hash: u64, position: usize) {
        self.positions.insert(hash, position);
        self.hashes.push(hash);
    }
}
