//! Runs single ops at compile time, within a budget.

use crate::exec::{Arrays, run_once};
use crate::graph::Values;
use crate::{Array, Context, DeviceId, Graph, Node, Op, Spec};

/// The most that one op may take, in nanoseconds, and write, in bytes.
const MAX_COST: f64 = 100_000.0;
const MAX_BYTES: usize = 64 << 10;
/// The most that all ops together may take. Cost includes bytes written, so this bounds memory too.
const BUDGET: f64 = 5_000_000.0;
/// An op this cheap takes no longer to run than to compile, so it is not counted.
const TRIVIAL: f64 = 400.0;

pub struct Evaluator<'a> {
    host: &'a Context<'a>,
    spent: f64,
}

impl<'a> Evaluator<'a> {
    pub fn new(host: &'a Context<'a>) -> Self {
        Self { host, spent: 0.0 }
    }

    /// `None` if the op is too large, or raises: it may be on a path that is never taken.
    pub fn run(
        &mut self,
        op: &Op,
        args: Vec<Array>,
        results: impl Iterator<Item = Spec>,
    ) -> Option<Arrays> {
        let mut graph = Graph::default();
        let outs: Values = results.map(|spec| graph.new_value(spec)).collect();
        if graph.specs.iter().any(|spec| spec.bytes() > MAX_BYTES)
            || args.iter().any(|arg| arg.device() != DeviceId::Cpu)
        {
            return None;
        }
        let mut node = Node { op: op.clone(), args: Values::new(), outs: outs.clone() };
        graph.nodes.reserve(args.len() + 1);
        for array in args {
            let value = graph.new_value(array.spec());
            node.args.push(value);
            graph.nodes.push(Node {
                op: Op::Constant(array),
                args: Values::new(),
                outs: Values::from_slice(&[value]),
            });
        }
        let cost = graph.node_cost(&node);
        if cost > TRIVIAL {
            if cost > MAX_COST || self.spent > BUDGET {
                return None;
            }
            self.spent += cost;
        }
        graph.nodes.push(node);
        graph.outputs = outs;
        run_once(self.host, &graph).ok()
    }
}
