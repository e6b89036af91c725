//! An eager call's graph, kept to be run again on other operands. It holds no counted memory.

use smallvec::smallvec;

use super::apply::is_foreign;
use super::{Arrays, Brief, Slots, check_specs, memory_order, rehearsal, run_straight};
use crate::graph::Values;
use crate::op::View;
use crate::{Array, Context, Graph, Kernel, Memo, Node, Op, Result, Value};

pub struct Recipe {
    /// Without its constants.
    graph: Graph,
    /// Those have the same element everywhere.
    numbers: Vec<(Value, Array)>,
    memos: Vec<Memo>,
    /// Whether it is one kernel, of the parameters and then the numbers. Its result may be reshaped.
    is_one_kernel: bool,
}

impl Recipe {
    /// `None` if the graph has control flow, or a constant of several elements.
    pub fn new(mut graph: Graph) -> Option<Self> {
        let (uses, mut numbers) = (graph.use_counts(), Vec::new());
        for node in &graph.nodes {
            match &node.op {
                Op::Control(_) => return None,
                Op::Constant(array) if uses[node.outs[0]] > 0 => {
                    numbers.push((node.outs[0], array.detached_if_uniform()?))
                }
                _ => {}
            }
        }
        graph.nodes.retain(|node| !matches!(node.op, Op::Constant(_)));
        let inputs: Values = inputs(&graph, &numbers).collect();
        let is_one_kernel = is_one_kernel(&graph, &inputs);
        let memos = graph.nodes.iter().map(|_| Memo::new()).collect();
        Some(Self { graph, numbers, memos, is_one_kernel })
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Puts in `results` what [`super::run_once`] would give, with `args` as constants.
    ///
    /// # Panics
    /// Unless `results` is empty.
    pub fn run(&self, cx: &Context, args: &mut Arrays, results: &mut Arrays) -> Result<()> {
        let Self { graph, numbers, memos, .. } = self;
        assert!(results.is_empty());
        self.check(args)?;
        numbers.iter().for_each(|(_, number)| args.push(number.clone()));
        if self.is_one_kernel && !args.iter().any(|arg| is_foreign(cx, arg)) {
            return self.launch(cx, args, results);
        }
        let mut slots: Slots = smallvec![None; graph.specs.len()];
        inputs(graph, numbers)
            .zip(args.drain(..))
            .for_each(|(value, array)| slots[value] = Some(array));
        *results = run_straight(cx, graph, &mut slots, memos)?;
        Ok(())
    }

    /// The recipe for operands that are laid out like these, if all its work is short and on the host.
    pub fn brief(&self, cx: &Context, args: &[Array]) -> Option<Brief> {
        rehearsal::brief(cx, self, args)
    }

    pub(super) fn has_number(&self, value: Value) -> bool {
        self.numbers.iter().any(|&(number, _)| number == value)
    }

    fn check(&self, args: &[Array]) -> Result<()> {
        let specs = self.graph.params.iter().map(|&param| &self.graph.specs[param]);
        check_specs("operand", specs, args)
    }

    fn launch(&self, cx: &Context, args: &[Array], outs: &mut Arrays) -> Result<()> {
        let (graph, node) = (&self.graph, &self.graph.nodes[0]);
        let Op::Kernel(kernel) = &node.op else { unreachable!("one kernel") };
        if memory_order::run(cx, graph, node, args, outs)? {
            return Ok(());
        }
        for &out in &node.outs {
            outs.push(cx.allocate(&graph.specs[out])?);
        }
        // SAFETY: the builder checked the node for arguments of these specs, and the outputs are new.
        unsafe { cx.device.relaunch(cx, kernel, args, outs, &self.memos[0]) }?;
        if graph.nodes.len() > 1 {
            outs[0].reshape(&graph.specs[graph.outputs[0]].shape);
        }
        Ok(())
    }
}

fn inputs(graph: &Graph, numbers: &[(Value, Array)]) -> impl Iterator<Item = Value> {
    graph.params.iter().copied().chain(numbers.iter().map(|&(value, _)| value))
}

/// Whether the graph is a kernel that reads just the `inputs`, but for the dropping of the axes that
/// it has folded.
fn is_one_kernel(graph: &Graph, inputs: &[Value]) -> bool {
    let [node @ Node { op: Op::Kernel(kernel), .. }, rest @ ..] = &graph.nodes[..] else {
        return false;
    };
    let is_last = match (kernel, rest) {
        (_, []) => node.outs == graph.outputs,
        (Kernel::Reduce { .. }, [last @ Node { op: Op::View(View::Reshape), .. }]) => {
            last.args == node.outs && last.outs == graph.outputs
        }
        _ => false,
    };
    is_last
        && !node.op.overwrites_first_argument()
        && node.args[..] == *inputs
        && node.outs.iter().any(|&out| graph.specs[out].size() > 0)
}
