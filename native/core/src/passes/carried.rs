//! Finds values that pass through a loop, or both arms of a branch, unchanged, and makes their
//! readers read the original. Weights that a loop carries thus become invariants.

use crate::op::Control;
use crate::{Graph, Value};

pub fn run(graph: &mut Graph) {
    let partners = graph.partners();
    let mut origins = Origins((0..graph.specs.len()).collect());
    for (node, &start) in graph.nodes.iter().zip(&partners) {
        match node.control() {
            Some(Control::EndLoop) => {
                let start = &graph.nodes[start];
                for (i, &next) in node.args.iter().enumerate() {
                    let (initial, state) = (origins.of(start.args[i]), start.outs[i]);
                    if [initial, state].contains(&origins.of(next)) {
                        (origins.0[state], origins.0[node.outs[i]]) = (initial, initial);
                    }
                }
            }
            Some(Control::EndIf) => {
                let first_results = &graph.nodes[partners[start]].args;
                for ((&first, &second), &out) in
                    first_results.iter().zip(&node.args).zip(&node.outs)
                {
                    if origins.of(first) == origins.of(second) {
                        origins.0[out] = first;
                    }
                }
            }
            _ => {}
        }
    }
    for value in graph.nodes.iter_mut().flat_map(|node| &mut node.args).chain(&mut graph.outputs) {
        *value = origins.of(*value);
    }
}

/// For each value, itself or another that it always equals.
struct Origins(Vec<Value>);

impl Origins {
    fn of(&mut self, mut value: Value) -> Value {
        while self.0[value] != value {
            self.0[value] = self.0[self.0[value]];
            value = self.0[value];
        }
        value
    }
}
