//! Runs graphs: at once for eager ops, or as resumable programs.

mod apply;
mod explain;
mod liveness;
mod machine;
mod memory_order;
mod program;
mod spares;

pub(crate) use apply::clamped_spans;
pub use machine::{Machine, Step};
pub use program::Program;

use smallvec::{SmallVec, smallvec};

use crate::{Array, Context, Graph, Result, ensure};

pub type Arrays = SmallVec<[Array; 3]>;

/// The work that a run has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub kernels: usize,
    pub bytes_copied: usize,
}

/// Runs a graph that has neither parameters nor control flow, with no planning.
pub fn run_once(cx: &Context, graph: &Graph) -> Result<Arrays> {
    let straight = graph.params.is_empty() && graph.nodes.iter().all(|n| n.control().is_none());
    ensure!(straight, "a graph with parameters or control flow must be run as a program");
    let mut uses = graph.use_counts();
    let mut slots: SmallVec<[Option<Array>; 6]> = smallvec![None; uses.len()];
    let mut fetch = |slots: &mut [Option<Array>], value: usize| {
        uses[value] -= 1;
        let array = if uses[value] == 0 { slots[value].take() } else { slots[value].clone() };
        array.expect("a value defined before its use")
    };
    let mut runner = apply::Runner { cx, graph, counters: &mut Counters::default() };
    for node in &graph.nodes {
        let mut args: Arrays = node.args.iter().map(|&arg| fetch(&mut slots, arg)).collect();
        match memory_order::run(cx, graph, node, &args)? {
            Some(outs) => {
                node.outs.iter().zip(outs).for_each(|(&out, array)| slots[out] = Some(array))
            }
            None => runner.apply(node, &mut args, &mut slots)?,
        }
    }
    Ok(graph.outputs.iter().map(|&output| fetch(&mut slots, output)).collect())
}
