//! Turns a plan back into a graph. Constants come first, outside all loops. Each view comes just
//! before its one reader, so it never keeps a buffer alive or shared.

use rustc_hash::FxHashMap;

use super::plan::{Operand, Plan};
use crate::graph::Values;
use crate::{Graph, Kernel, Node, Op, Value};

struct Lowering {
    plan: Plan,
    graph: Graph,
    /// The graph's value for each of the plan's.
    names: Vec<Value>,
    constants: FxHashMap<Operand, Value>,
    body: Vec<Node>,
}

pub fn run(mut plan: Plan) -> Graph {
    let (params, steps, outputs) = (
        std::mem::take(&mut plan.params),
        std::mem::take(&mut plan.steps),
        std::mem::take(&mut plan.outputs),
    );
    let mut this = Lowering {
        names: vec![0; plan.specs.len()],
        plan,
        graph: Graph::default(),
        constants: FxHashMap::default(),
        body: Vec::with_capacity(2 * steps.len()),
    };
    this.graph.params = params.into_iter().map(|param| this.define(param)).collect();
    for step in steps {
        let op = if step.is_copy() { Op::Copy } else { step.op };
        // The device broadcasts the arguments from this one on.
        let first_input = match op {
            Op::Kernel(Kernel::Map { .. } | Kernel::Reduce { .. }) => 0,
            Op::Kernel(Kernel::Dot { .. }) => 2,
            Op::Kernel(Kernel::DotPair { .. }) => 3,
            _ => usize::MAX,
        };
        let args = step
            .args
            .into_iter()
            .enumerate()
            .map(|(i, arg)| this.operand(arg, i >= first_input))
            .collect();
        let outs = step.outs.into_iter().map(|out| this.define(out)).collect();
        this.body.push(Node { op, args, outs });
    }
    this.graph.outputs = outputs.into_iter().map(|output| this.operand(output, false)).collect();
    this.graph.nodes.append(&mut this.body);
    this.graph
}

impl Lowering {
    fn define(&mut self, value: Value) -> Value {
        self.names[value] = self.graph.new_value(self.plan.specs[value].clone());
        self.names[value]
    }

    fn operand(&mut self, mut operand: Operand, is_input: bool) -> Value {
        let (own, name) = (&self.plan.specs[operand.value].shape, self.names[operand.value]);
        if is_input {
            let layout = &mut operand.layout;
            layout
                .shape
                .iter_mut()
                .zip(&layout.strides)
                .filter(|(_, stride)| **stride == 0)
                .for_each(|(size, _)| *size = 1);
            let spare = layout
                .shape
                .iter()
                .take(layout.shape.len().saturating_sub(own.len()))
                .take_while(|&&size| size == 1)
                .count();
            layout.shape.drain(..spare);
            layout.strides.drain(..spare);
        }
        let mut node = |op, args: &[Value], operand: &Operand| {
            let value = self.graph.new_value(self.plan.spec(operand));
            (value, Node { op, args: Values::from_slice(args), outs: Values::from_slice(&[value]) })
        };
        if self.plan.constants.contains_key(&operand.value) {
            if let Some(&value) = self.constants.get(&operand) {
                return value;
            }
            let array = self.plan.constant(&operand).expect("views of constants are free");
            let (value, node) = node(Op::Constant(array), &[], &operand);
            self.graph.nodes.push(node);
            self.constants.insert(operand, value);
            value
        } else if operand.shape() == &own[..] && operand.layout.is_row_major() {
            name
        } else {
            let (value, node) = node(Op::View(operand.view()), &[name], &operand);
            self.body.push(node);
            value
        }
    }
}
