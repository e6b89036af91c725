//! Runs graphs: at once for eager ops, or as resumable programs.

mod apply;
mod brief;
mod explain;
mod liveness;
mod machine;
mod memory_order;
mod program;
mod recipe;
mod rehearsal;
mod spares;

pub(crate) use apply::clamped_spans;
pub use brief::Brief;
pub use machine::{Machine, Step};
pub use program::Program;
pub use recipe::Recipe;

use smallvec::{SmallVec, smallvec};

use crate::{Array, Context, Graph, Memo, Result, Spec, ensure};

pub type Arrays = SmallVec<[Array; 3]>;

/// The work that a run has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub kernels: usize,
    pub bytes_copied: usize,
}

/// The array of each of a graph's values, while it is needed.
type Slots = SmallVec<[Option<Array>; 6]>;

/// Runs a graph that has neither parameters nor control flow, with no planning.
pub fn run_once(cx: &Context, graph: &Graph) -> Result<Arrays> {
    let straight = graph.params.is_empty() && graph.nodes.iter().all(|n| n.control().is_none());
    ensure!(straight, "a graph with parameters or control flow must be run as a program");
    run_straight(cx, graph, &mut smallvec![None; graph.specs.len()], &[])
}

/// `memos` has one for each node, or none.
fn run_straight(cx: &Context, graph: &Graph, slots: &mut Slots, memos: &[Memo]) -> Result<Arrays> {
    let mut uses = graph.use_counts();
    let mut fetch = |slots: &mut [Option<Array>], value: usize| {
        uses[value] -= 1;
        let array = if uses[value] == 0 { slots[value].take() } else { slots[value].clone() };
        array.expect("a value defined before its use")
    };
    let counters = &mut Counters::default();
    for (i, node) in graph.nodes.iter().enumerate() {
        let mut args: Arrays = node.args.iter().map(|&arg| fetch(slots, arg)).collect();
        let mut outs = Arrays::new();
        if memory_order::run(cx, graph, node, &args, &mut outs)? {
            node.outs.iter().zip(outs).for_each(|(&out, array)| slots[out] = Some(array));
        } else {
            apply::Runner { cx, graph, counters, memo: memos.get(i) }
                .apply(node, &mut args, slots)?;
        }
    }
    Ok(graph.outputs.iter().map(|&output| fetch(slots, output)).collect())
}

fn check_specs<'a>(
    what: &str,
    specs: impl ExactSizeIterator<Item = &'a Spec>,
    arrays: &[Array],
) -> Result<()> {
    ensure!(specs.len() == arrays.len(), "expected {} {what}s, got {}", specs.len(), arrays.len());
    for (i, (spec, array)) in specs.zip(arrays).enumerate() {
        let fits = spec.dtype == array.dtype() && spec.shape.iter().eq(array.shape());
        ensure!(fits, "expected {what} {i} to be {spec}, got {}", array.spec());
    }
    Ok(())
}
