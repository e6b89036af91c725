//! A computation as a flat list of nodes in the order that they run.

use smallvec::SmallVec;

use crate::op::Control;
use crate::{Kernel, Op, Spec};

/// An index into a graph's specs. Each value is defined once, by a parameter or a node.
pub type Value = usize;
pub type Values = SmallVec<[Value; 3]>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: Values,
    pub outs: Values,
}

/// Only the builder and the passes make graphs, so every node's specs suit its op.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) specs: Vec<Spec>,
    pub(crate) params: Vec<Value>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Values,
}

impl Node {
    pub fn control(&self) -> Option<Control> {
        match self.op {
            Op::Control(control) => Some(control),
            _ => None,
        }
    }
}

impl Graph {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn spec(&self, value: Value) -> &Spec {
        &self.specs[value]
    }

    /// If the graph ends in a product and a map of only that, makes the map its epilogue. An eager
    /// product of half-precision matrices is then written once, and not first as f32.
    pub fn round_in_last_product(&mut self) {
        let [.., product, map] = &mut self.nodes[..] else { return };
        if let Op::Kernel(Kernel::Dot { epilogue: epilogue @ None, .. }) = &mut product.op
            && let Op::Kernel(Kernel::Map { expr, .. }) = &map.op
            && map.args == product.outs
            && map.outs == self.outputs
        {
            (*epilogue, product.outs) = (Some(expr.clone()), map.outs.clone());
            self.nodes.pop();
        }
    }

    pub(crate) fn new_value(&mut self, spec: Spec) -> Value {
        self.specs.push(spec);
        self.specs.len() - 1
    }

    /// For each marker that opens a construct, the index of the marker that ends it.
    pub(crate) fn ends(&self) -> Vec<usize> {
        let (mut ends, mut open) = (vec![0; self.nodes.len()], Vec::new());
        for (i, node) in self.nodes.iter().enumerate() {
            match node.control() {
                Some(Control::If | Control::Loop | Control::Defer) => open.push(i),
                Some(Control::EndIf | Control::EndLoop | Control::EndDefer) => {
                    ends[open.pop().expect("a balanced graph")] = i;
                }
                _ => {}
            }
        }
        ends
    }

    /// For an `If`, its `Else`. For a later marker of a construct, its first. For a `Force`, the
    /// `Defer`.
    pub(crate) fn partners(&self) -> Vec<usize> {
        let (mut partners, mut open) = (vec![0; self.nodes.len()], Vec::new());
        let mut deferred = rustc_hash::FxHashMap::default();
        for (i, node) in self.nodes.iter().enumerate() {
            let innermost = open.last().copied().unwrap_or_default();
            match node.control() {
                Some(Control::If | Control::Loop) => open.push(i),
                Some(Control::Defer) => {
                    deferred.insert(node.outs[0], i);
                    open.push(i);
                }
                Some(Control::Else) => (partners[innermost], partners[i]) = (i, innermost),
                Some(Control::Test) => partners[i] = innermost,
                Some(Control::EndIf | Control::EndLoop | Control::EndDefer) => {
                    partners[i] = innermost;
                    open.pop();
                }
                Some(Control::Force) => partners[i] = deferred[&node.args[0]],
                Some(Control::Callback(_)) | None => {}
            }
        }
        partners
    }

    /// How many times each value is an argument or an output of the graph.
    pub(crate) fn use_counts(&self) -> SmallVec<[usize; 8]> {
        let mut counts = SmallVec::from_elem(0, self.specs.len());
        for &value in self.nodes.iter().flat_map(|node| &node.args).chain(&self.outputs) {
            counts[value] += 1;
        }
        counts
    }
}
