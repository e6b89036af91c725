//! An eager call's graph, kept to be run again on other operands. It holds no array.

use smallvec::smallvec;

use super::{Arrays, Slots, check_specs, memory_order, run_straight};
use crate::layout::Strides;
use crate::{Array, Context, DeviceId, Graph, Memo, Op, Result, Spec, Value};

pub struct Recipe {
    /// Without its constants.
    graph: Graph,
    numbers: Vec<Number>,
    memos: Vec<Memo>,
    /// Whether it is one kernel, of the parameters and then the numbers.
    is_one_kernel: bool,
}

/// A constant that has the same element everywhere.
struct Number {
    value: Value,
    element: Vec<u8>,
    strides: Strides,
}

impl Recipe {
    /// `None` if the graph has control flow, or a constant of several elements.
    pub fn new(mut graph: Graph) -> Option<Self> {
        let (uses, mut numbers) = (graph.use_counts(), Vec::new());
        for node in &graph.nodes {
            match &node.op {
                Op::Control(_) => return None,
                Op::Constant(array) if uses[node.outs[0]] > 0 => numbers.push(Number {
                    value: node.outs[0],
                    element: array.uniform_bytes()?.into(),
                    strides: array.layout().strides.clone(),
                }),
                _ => {}
            }
        }
        graph.nodes.retain(|node| !matches!(node.op, Op::Constant(_)));
        let inputs = graph.params.iter().chain(numbers.iter().map(|number| &number.value));
        let is_one_kernel = matches!(&graph.nodes[..], [node] if matches!(node.op, Op::Kernel(_))
            && !node.op.overwrites_first_argument()
            && node.args.iter().eq(inputs)
            && node.outs == graph.outputs
            && node.outs.iter().any(|&out| graph.specs[out].size() > 0));
        let memos = graph.nodes.iter().map(|_| Memo::new()).collect();
        Some(Self { graph, numbers, memos, is_one_kernel })
    }

    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// Gives what [`super::run_once`] would, with `args` as constants.
    ///
    /// # Panics
    /// Unless the context and the arguments are the host's.
    pub fn run(&self, cx: &Context, args: &mut Arrays) -> Result<Arrays> {
        let Self { graph, numbers, memos, .. } = self;
        assert!(
            args.iter().map(Array::device).chain([cx.device.id()]).all(|id| id == DeviceId::Cpu)
        );
        check_specs("operand", graph.params.iter().map(|&param| &graph.specs[param]), args)?;
        for number in numbers {
            args.push(number.array(&graph.specs[number.value])?);
        }
        if self.is_one_kernel {
            return self.launch(cx, args);
        }
        let mut slots: Slots = smallvec![None; graph.specs.len()];
        let inputs = graph.params.iter().chain(numbers.iter().map(|number| &number.value));
        inputs.zip(args.drain(..)).for_each(|(&value, array)| slots[value] = Some(array));
        run_straight(cx, graph, &mut slots, memos)
    }

    fn launch(&self, cx: &Context, args: &[Array]) -> Result<Arrays> {
        let (graph, node) = (&self.graph, &self.graph.nodes[0]);
        let Op::Kernel(kernel) = &node.op else { unreachable!("one kernel") };
        if let Some(outs) = memory_order::run(cx, graph, node, args)? {
            return Ok(outs);
        }
        let mut outs = Arrays::new();
        for &out in &node.outs {
            outs.push(cx.allocate(&graph.specs[out])?);
        }
        // SAFETY: the builder checked the node for arguments of these specs, and the outputs are new.
        unsafe { cx.device.relaunch(cx, kernel, args, &outs, &self.memos[0]) }?;
        Ok(outs)
    }
}

impl Number {
    fn array(&self, spec: &Spec) -> Result<Array> {
        let one = Array::filled_by(&Spec::new(spec.dtype, &[])?, |bytes| {
            bytes.copy_from_slice(&self.element);
            Ok(())
        })?;
        // SAFETY: the strides were those of a uniform array, so they name only the first element.
        Ok(unsafe { one.strided(&spec.shape, &self.strides) })
    }
}
