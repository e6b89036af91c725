//! An eager call's graph, kept to be run again on other operands. It holds no counted memory.

use smallvec::smallvec;

use super::{Arrays, Brief, Slots, check_specs, memory_order, run_straight};
use crate::op::View;
use crate::{Array, Context, DeviceId, Graph, Kernel, Memo, Node, Op, Result, Value};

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
        let inputs = graph.params.iter().chain(numbers.iter().map(|(value, _)| value));
        let is_one_kernel = working_node(&graph).is_some_and(|node| {
            matches!(node.op, Op::Kernel(_))
                && !node.op.overwrites_first_argument()
                && node.args.iter().eq(inputs)
                && node.outs.iter().any(|&out| graph.specs[out].size() > 0)
        });
        let memos = graph.nodes.iter().map(|_| Memo::new()).collect();
        Some(Self { graph, numbers, memos, is_one_kernel })
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Puts in `results` what [`super::run_once`] would give, with `args` as constants.
    ///
    /// # Panics
    /// Unless the context and the arguments are the host's, and `results` is empty.
    pub fn run(&self, cx: &Context, args: &mut Arrays, results: &mut Arrays) -> Result<()> {
        let Self { graph, numbers, memos, .. } = self;
        assert!(results.is_empty());
        self.check(cx, args)?;
        numbers.iter().for_each(|(_, number)| args.push(number.clone()));
        if self.is_one_kernel {
            return self.launch(cx, args, results);
        }
        let mut slots: Slots = smallvec![None; graph.specs.len()];
        let inputs = graph.params.iter().chain(numbers.iter().map(|(value, _)| value));
        inputs.zip(args.drain(..)).for_each(|(&value, array)| slots[value] = Some(array));
        *results = run_straight(cx, graph, &mut slots, memos)?;
        Ok(())
    }

    /// The recipe for operands that are laid out like these, if it is one short kernel.
    ///
    /// # Panics
    /// As [`Recipe::run`] does.
    pub fn brief(&self, cx: &Context, args: &[Array]) -> Option<Brief> {
        let Self { graph, numbers, .. } = self;
        let node = graph.nodes.first().filter(|_| self.is_one_kernel)?;
        let (Op::Kernel(kernel), &[out]) = (&node.op, &node.outs[..]) else { return None };
        self.check(cx, args).ok()?;
        // The result of larger work may be transposed, as its operands are.
        let sizes = args.iter().map(Array::size).chain([graph.specs[out].size()]);
        if sizes.max()? >= memory_order::LARGE {
            return None;
        }
        let numbers: Vec<_> = numbers.iter().map(|(_, number)| number.clone()).collect();
        let outs = [cx.allocate(&graph.specs[out]).ok()?];
        // SAFETY: the builder checked the node for arguments of these specs, and the output is new.
        let routine = unsafe { cx.device.routine(kernel, &[args, &numbers].concat(), &outs) }?;
        Some(Brief::new(routine, numbers, &graph.specs[graph.outputs[0]]))
    }

    fn check(&self, cx: &Context, args: &[Array]) -> Result<()> {
        let mut devices = args.iter().map(Array::device).chain([cx.device.id()]);
        assert!(devices.all(|id| id == DeviceId::Cpu));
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

/// The graph's only node, but for the dropping of the axes that it has folded.
fn working_node(graph: &Graph) -> Option<&Node> {
    match &graph.nodes[..] {
        [node] => (node.outs == graph.outputs).then_some(node),
        [node @ Node { op: Op::Kernel(Kernel::Reduce { .. }), .. }, last] => {
            let reshapes = matches!(last.op, Op::View(View::Reshape)) && last.args == node.outs;
            (reshapes && last.outs == graph.outputs).then_some(node)
        }
        _ => None,
    }
}
