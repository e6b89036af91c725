//! Rough running times, in nanoseconds on one core. They decide what may run inline on a BEAM
//! scheduler, what is folded at compile time, and how many threads are worth waking.

use crate::expr::{Binary, Expr, Form, Term, Unary};
use crate::op::{Control, Factor, View};
use crate::{DType, Graph, Kernel, Layout, Node, Op};

pub(crate) const DISPATCH: f64 = 300.0;
/// Writing memory that may have to be faulted in first.
const PER_BYTE: f64 = 0.15;
/// An expression this cheap keeps up with memory.
const STREAMING: f64 = 1.0;
/// A gather with this many elements for each index is a copy.
const LONG_RUN: usize = 64;
const FEW_TERMS: usize = 8;
/// Nobody knows how long a loop will run, so it is given this long before it has to pause.
pub(crate) const LOOP: f64 = 100_000.0;

impl Expr {
    /// The cost of evaluating the expression at one position.
    pub fn cost(&self) -> f64 {
        let narrow_width = self.narrow_width();
        self.terms.iter().map(|&term| self.term_cost(term, narrow_width)).sum()
    }

    /// The widest type read or written, if this is one or two ops on narrow integers. Those mostly run as
    /// they are stored, with more of them to a vector than of their lane.
    fn narrow_width(&self) -> Option<usize> {
        let inputs = self.terms.iter().filter(|term| matches!(term.form, Form::Input(_)));
        let mut ends = inputs.chain(self.outputs.iter().map(|&output| &self.terms[output]));
        let widest = ends.try_fold(1, |widest, Term { dtype, .. }| {
            dtype.is_narrow_integer().then(|| dtype.width().max(widest))
        });
        let is_in_lane = |term: &Term| term.dtype.is_integer() && term.dtype.lane().width() == 4;
        widest.filter(|_| self.terms.len() <= FEW_TERMS && self.terms.iter().all(is_in_lane))
    }

    /// How many times its cost counts where time must be bounded. Huge arguments make some functions
    /// dozens of times as slow.
    pub fn caution(&self) -> f64 {
        use Unary::{Cos, Sin, Tan};
        let is_slow = |term: &Term| {
            matches!(
                term.form,
                Form::Unary(Sin | Cos | Tan, _) | Form::Binary(Binary::Remainder, ..)
            )
        };
        if self.terms.iter().any(is_slow) { 8.0 } else { 1.0 }
    }

    fn term_cost(&self, Term { form, dtype }: Term, narrow_width: Option<usize>) -> f64 {
        use {Binary::*, Unary::*};
        let vector = narrow_width.unwrap_or(dtype.lane().width()) as f64 / 40.0;
        match form {
            Form::Unary(_, a) | Form::Binary(Divide | Pow | Atan2, a, _)
                if self.dtype(a).is_complex() =>
            {
                100.0
            }
            Form::Unary(Exp | Expm1 | Log | Tanh | Sigmoid | Sqrt | Rsqrt, _) => 8.0 * vector,
            Form::Unary(Erf | Sin | Cos, _) if dtype == DType::F32 => 2.0,
            Form::Unary(Negate | Abs | Sign | Floor | Ceil | Round | BitwiseNot, _) => vector,
            Form::Unary(IsNan | IsInfinity | CheckDivisor, _) => vector,
            Form::Unary(..) | Form::Binary(Pow | Atan2 | Remainder, ..) => 30.0,
            Form::Binary(Quotient, ..) => 5.0,
            Form::Cast(a) if dtype.is_integer() != self.dtype(a).is_integer() => 1.0,
            _ => vector,
        }
    }
}

impl Graph {
    /// The cost of one run, or of its first slice if the graph loops.
    pub fn cost(&self) -> f64 {
        self.nodes.iter().map(|node| self.node_cost(node)).sum()
    }

    fn may_copy(&self, node: &Node, view: &View) -> bool {
        let View::Strided { offset, strides } = view else {
            return matches!(view, View::Reshape | View::Bitcast);
        };
        let layout = Layout {
            offset: *offset,
            shape: self.specs[node.outs[0]].shape.clone(),
            strides: strides.clone(),
        };
        layout.region_in(&self.specs[node.args[0]].shape).is_none()
    }

    /// Whether all the work is reading and writing memory, for which the cost is a cold worst case.
    pub fn only_streams(&self) -> bool {
        self.nodes.iter().all(|node| match &node.op {
            Op::Kernel(Kernel::Map { expr, .. } | Kernel::Reduce { expr, .. }) => {
                expr.cost() <= STREAMING
            }
            Op::Kernel(Kernel::Gather(indexing)) => {
                let runs = indexing.shape.iter().product::<usize>() / LONG_RUN;
                node.args[1..].iter().all(|&indices| self.specs[indices].size() <= runs)
            }
            op => matches!(op, Op::Constant(_) | Op::View(_)),
        })
    }

    /// Whether all its kernels are maps, which may fold along rows.
    pub fn is_elementwise(&self) -> bool {
        self.nodes.iter().all(|node| {
            matches!(node.op, Op::Kernel(Kernel::Map { .. }) | Op::Constant(_) | Op::View(_))
        })
    }

    /// Whether any work is left to a library, which may wait for threads and cannot be stopped.
    pub fn has_library_calls(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| matches!(node.op, Op::Kernel(Kernel::Factor(_) | Kernel::Fft { .. })))
    }

    pub(crate) fn node_cost(&self, node: &Node) -> f64 {
        let arg = |i: usize| &self.specs[node.args[i]];
        let size = |shape: &[usize]| shape.iter().product::<usize>() as f64;
        let written: f64 = node.outs.iter().map(|&out| self.specs[out].bytes() as f64).sum();
        let work = match &node.op {
            Op::Control(Control::Loop) => return LOOP,
            Op::View(view) if self.may_copy(node, view) => 0.0,
            Op::Constant(_) | Op::View(_) | Op::Slice { .. } | Op::Control(_) => return 50.0,
            Op::Update | Op::Copy | Op::Concat { .. } | Op::Pad { .. } => {
                DISPATCH * node.args.len() as f64
            }
            Op::Kernel(kernel) => match kernel {
                Kernel::Map { expr, shape } | Kernel::Reduce { expr, shape, .. } => {
                    size(shape) * (expr.caution() * expr.cost() + 0.2)
                }
                Kernel::Iota => 0.0,
                Kernel::ArgExtreme { .. } => size(&arg(0).shape),
                Kernel::Scan(_) => 3.0 * size(&arg(0).shape),
                Kernel::Sort { .. } | Kernel::Fft { .. } => 50.0 * size(&arg(0).shape),
                Kernel::Dot { batch, contracted, epilogue } => {
                    let columns = size(&arg(1).shape[batch + contracted..]);
                    let width = arg(0).dtype.lane().width() as f64;
                    let after = size(&self.specs[node.outs[0]].shape)
                        * epilogue.as_ref().map_or(0.0, Expr::cost);
                    let (left, right) = (size(&arg(0).shape), size(&arg(1).shape));
                    (left * columns * width / 600.0 + (left + right) / 16.0) * width + after
                }
                Kernel::DotPair { between } => {
                    let (&[.., m, k], &[.., n, p]) = (&arg(0).shape[..], &arg(2).shape[..]) else {
                        unreachable!("matrices")
                    };
                    let width = arg(0).dtype.width() as f64;
                    let for_each_side = (width / 600.0 + 1.0 / 16.0 / m as f64) * width;
                    size(&arg(0).shape) / k as f64
                        * n as f64
                        * ((k + p) as f64 * for_each_side + between.cost())
                }
                Kernel::Gather(indexing) | Kernel::Scatter { indexing, .. } => {
                    size(&indexing.shape) * indexing.axes.len().max(1) as f64
                }
                Kernel::WindowScatter { window, .. } => 2.0 * size(&arg(2).shape) * size(window),
                Kernel::Factor(factor) => {
                    let &[count, m, n] = &arg(0).shape[..] else { unreachable!("matrices") };
                    let iterates = matches!(factor, Factor::Eigh | Factor::Svd { .. });
                    let per_byte =
                        (1.0 + m.min(n) as f64 / 50.0) * if iterates { 20.0 } else { 1.0 };
                    2000.0 * count as f64 + (arg(0).bytes() as f64 + written) * per_byte
                }
            },
        };
        DISPATCH + work + written * PER_BYTE
    }
}
