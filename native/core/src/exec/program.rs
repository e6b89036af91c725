//! A graph with what running it many times needs: jump targets and lifetimes.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::liveness::{self, Lifetimes};
use super::spares;
use crate::{Array, Context, DeviceId, Graph, Memo, Result, Spec};

/// Immutable, so any number of machines can run it at once.
pub struct Program {
    pub(super) graph: Graph,
    /// See [`Graph::ends`].
    pub(super) ends: Vec<usize>,
    /// See [`Graph::partners`].
    pub(super) partners: Vec<usize>,
    pub(super) lifetimes: Vec<Lifetimes>,
    /// See [`spares::classes`].
    pub(super) classes: Vec<Option<usize>>,
    /// For each node; see [`Graph::cost`].
    pub(super) costs: Vec<f64>,
    pub(super) memos: Vec<Memo>,
    cost: f64,
    /// Constants that GPUs hold, by the node that defines each.
    uploaded: Mutex<FxHashMap<(DeviceId, usize), Array>>,
}

impl Program {
    pub fn new(graph: Graph) -> Self {
        let (ends, partners) = (graph.ends(), graph.partners());
        let lifetimes = liveness::analyse(&graph, &ends, &partners);
        let costs: Vec<_> = graph.nodes.iter().map(|node| graph.node_cost(node)).collect();
        Self {
            cost: costs.iter().sum(),
            memos: graph.nodes.iter().map(|_| Memo::new()).collect(),
            costs,
            classes: spares::classes(&graph),
            graph,
            ends,
            partners,
            lifetimes,
            uploaded: Mutex::default(),
        }
    }

    /// The constant of `node` as kernels want it. It is sent to each GPU only once.
    pub(super) fn constant(&self, cx: &Context, node: usize, array: &Array) -> Result<Array> {
        let key = (cx.device.id(), node);
        if array.device() == key.0 || array.uniform_bytes().is_some() {
            return Ok(array.clone());
        }
        let uploaded = || self.uploaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(copy) = uploaded().get(&key) {
            return Ok(copy.clone());
        }
        let copy = cx.adopt(array.clone())?;
        Ok(uploaded().entry(key).or_insert(copy).clone())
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
