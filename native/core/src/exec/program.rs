//! A graph with what running it many times needs: jump targets and lifetimes.

use super::liveness::{self, Lifetimes};
use crate::op::Control;
use crate::{Graph, Spec};

/// Immutable, so any number of machines can run it at once.
pub struct Program {
    pub(super) graph: Graph,
    /// See [`Graph::ends`].
    pub(super) ends: Vec<usize>,
    /// For an `If`, its `Else`. For a later marker of a construct, its first. For a `Force`, the `Defer`.
    pub(super) partners: Vec<usize>,
    pub(super) lifetimes: Vec<Lifetimes>,
    cost: f64,
}

impl Program {
    pub fn new(graph: Graph) -> Self {
        let (ends, partners) = (graph.ends(), partners(&graph));
        let lifetimes = liveness::analyse(&graph, &ends, &partners);
        Self { cost: graph.cost(), graph, ends, partners, lifetimes }
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn parameters(&self) -> impl ExactSizeIterator<Item = &Spec> {
        self.graph.params.iter().map(|&param| &self.graph.specs[param])
    }

    /// See [`Graph::cost`].
    pub fn cost(&self) -> f64 {
        self.cost
    }
}

fn partners(graph: &Graph) -> Vec<usize> {
    let (mut partners, mut open) = (vec![0; graph.nodes.len()], Vec::new());
    let mut deferred = rustc_hash::FxHashMap::default();
    for (i, node) in graph.nodes.iter().enumerate() {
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
