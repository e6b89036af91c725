//! Rewrites of a graph that keep its results and make it quicker.
//!
//! Each pass takes time in proportion to the graph, and none recurses over it. Those between
//! `simplify` and `lower` work on a [`plan::Plan`], in which views and constants are not nodes.

mod carried;
mod dead;
mod epilogue;
mod evaluate;
mod fuse;
mod halves;
mod hoist;
mod in_place;
mod lower;
mod pairs;
mod plan;
mod schedule;
mod simplify;
mod slices;
mod terms;
mod tiles;
mod unroll;

use crate::{Context, Graph, Result};

/// One computation, for each kind of device.
pub struct Optimized {
    pub cpu: Graph,
    /// Absent if it is the CPU's.
    pub gpu: Option<Graph>,
}

/// Runs every pass. `host` is a CPU context, on which constants are folded.
pub fn optimize(mut graph: Graph, host: &Context) -> Result<Optimized> {
    carried::run(&mut graph);
    unroll::run(&mut graph, host);
    let mut plan = simplify::run(graph, host)?;
    for pass in
        [dead::run, slices::run, hoist::run, halves::run, fuse::run, epilogue::run, schedule::run]
    {
        host.check_wanted()?;
        pass(&mut plan);
    }
    let finish = |mut plan, chains| {
        tiles::split(&mut plan, chains);
        in_place::run(&mut plan);
        lower::run(plan)
    };
    let (pairs, gpu_chains) = (pairs::find(&plan), tiles::find(&plan, tiles::GPU_PIECE_BYTES));
    let unpaired = (!pairs.is_empty()).then(|| plan.clone());
    pairs::join(&mut plan, pairs);
    let chains = tiles::find(&plan, tiles::CPU_PIECE_BYTES);
    let is_cut = !chains.is_empty() || !gpu_chains.is_empty();
    let gpu =
        unpaired.or_else(|| is_cut.then(|| plan.clone())).map(|plan| finish(plan, gpu_chains));
    Ok(Optimized { cpu: finish(plan, chains), gpu })
}
