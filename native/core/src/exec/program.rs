//! A graph with what running it many times needs: jump targets and lifetimes.

use super::liveness::{self, Lifetimes};
use crate::{Graph, Spec};

/// Immutable, so any number of machines can run it at once.
pub struct Program {
    pub(super) graph: Graph,
    /// See [`Graph::ends`].
    pub(super) ends: Vec<usize>,
    /// See [`Graph::partners`].
    pub(super) partners: Vec<usize>,
    pub(super) lifetimes: Vec<Lifetimes>,
    cost: f64,
}

impl Program {
    pub fn new(graph: Graph) -> Self {
        let (ends, partners) = (graph.ends(), graph.partners());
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
