//! The engine's ops. The builder composes everything else from these.

use smallvec::SmallVec;

use crate::expr::{Expr, Fold};
use crate::layout::Strides;
use crate::{Array, Axes, Error, Shape, invalid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(Array),
    View(View),
    /// Arguments: the source, then one integer scalar per axis. Starts are clamped.
    Slice {
        steps: Axes,
        spans: Shape,
    },
    /// Arguments: the target, the update, then starts as for `Slice`. In place if possible.
    Update,
    /// A row-major copy.
    Copy,
    Concat {
        axis: usize,
    },
    /// Arguments: the source, which lands on `spans`, and a scalar for everywhere else.
    Pad {
        spans: Spans,
    },
    Kernel(Kernel),
    Control(Control),
}

/// Another way to read the same buffer. The result's spec completes the description.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// Copies only if no strides can express it.
    Reshape,
    Transpose(Axes),
    Broadcast,
    Slice(Spans),
    /// Rescales the last axis if the element width changes.
    Bitcast,
    /// Doubles the rank: first the position of a window, then the position in it.
    Windows {
        steps: Axes,
        dilations: Axes,
    },
    /// Any chain of the others, as a layout over the row-major positions of the source's elements.
    /// Copies only if no strides can express it.
    Strided {
        offset: usize,
        strides: Strides,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub step: isize,
}

pub type Spans = SmallVec<[Span; 4]>;

impl Span {
    /// Every element of each of `rank` axes.
    pub(crate) fn whole(rank: usize) -> Spans {
        Spans::from_elem(Span { start: 0, step: 1 }, rank)
    }
}

/// The work that devices implement. Arguments have any layout unless said otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// Evaluates `expr` at each position of `shape`. An output that is constant along rows may
    /// have a last axis of one.
    Map { expr: Expr, shape: Shape },
    /// Folds the one output of `expr`, in its lane, over `axes` of `shape`, which stay as ones.
    Reduce { expr: Expr, shape: Shape, fold: Fold, axes: Axes },
    /// 0, 1, 2... as s32 or s64.
    Iota,
    /// The s64 position of each row's extreme, for a matrix of a real lane type or of narrow
    /// integers. NaN is extreme.
    ArgExtreme { largest: bool, last_tie: bool },
    /// A running fold along the middle axis of a rank-3 array of a lane type.
    Scan(Fold),
    /// The first `keep` of each row's stably sorted values, or their s64 positions, for a matrix
    /// of a real lane type. NaN is largest.
    Sort { descending: bool, positions: bool, keep: usize },
    /// `[batch.., m.., k..]` by `[batch.., k.., n..]`, with these numbers of batch and k axes.
    /// The result is f32 (for operands in f32, f16 or bf16), or f64, c64 or c128 like them.
    ///
    /// With an `epilogue`, which has one output and no row folds, that result is its input 0, the
    /// third and later arguments are its other inputs, and its output is the kernel's.
    Dot { batch: usize, contracted: usize, epilogue: Option<Expr> },
    /// `[outer.., m, k]` of f32 or f64 by `[outer.., k, n]` is input 0 of `between`, whose one output,
    /// of that type, is multiplied by `[outer.., n, p]`. Later arguments are its other inputs.
    /// Neither `k` nor `p` exceeds [`Kernel::DOT_PAIR_SIDE`]. Only the CPU's programs have it.
    DotPair { between: Expr },
    /// Arguments: the source, then the indices.
    Gather(Indexing),
    /// Arguments: the target, the updates, then the indices. The device does not get the target:
    /// the output starts as it.
    /// Sums are of a lane type, or of an 8- or 16-bit integer type.
    Scatter { indexing: Indexing, add: bool },
    /// Arguments, of one real lane type: a target as for `Scatter`, an array, and one value per
    /// window of it, which is added at the last extreme of that window. Padding never wins.
    WindowScatter { largest: bool, window: Shape, steps: Axes, low: SmallVec<[isize; 5]> },
    /// Transforms each row of a matrix. A real argument, which is never inverted, may give just the
    /// first `n / 2 + 1` bins; those are all that the inverse takes for a real output.
    Fft { inverse: bool },
    /// Arguments and outputs are batches of matrices or vectors of one lane type, batch axis first.
    Factor(Factor),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factor {
    Cholesky,
    Solve,
    TriangularSolve { lower: bool },
    Qr,
    Lu,
    Eigh,
    Svd { full: bool },
    Determinant,
}

/// Says which element of the indexed array each position of `shape` stands for.
///
/// The indices (s32, s64 or u64) and any updates are broadcast to `shape`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Indexing {
    /// The op that the user called, for errors.
    pub name: &'static str,
    pub shape: Shape,
    /// The axis that each index argument addresses.
    pub axes: Axes,
    /// For each axis of `shape`, the axis of the indexed array that moves with it, if any.
    pub walks: SmallVec<[Option<usize>; 5]>,
    /// Whether negative indices count from the end.
    pub from_end: bool,
}

/// Structured control flow, as markers in a flat list of nodes, so that nothing has to recurse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// Argument: a u8 scalar.
    If,
    /// Arguments: the first branch's results.
    Else,
    /// Arguments: the second branch's results. Outputs: the results of the branch taken.
    EndIf,
    /// Arguments: the initial state. Outputs: the state as the test and the body see it.
    Loop,
    /// Argument: a u8 scalar. The body follows.
    Test,
    /// Arguments: the next state. Outputs: the final state.
    EndLoop,
    /// Starts a block that runs at the first `Force`, if any. Outputs: where its results are kept.
    Defer,
    /// Arguments: the block's results.
    EndDefer,
    /// Arguments: the outputs of a `Defer`. Outputs: their values.
    Force,
    /// Pauses, hands the arguments to the caller under this number, and resumes with the outputs.
    Callback(usize),
}

impl Control {
    pub fn opens_scope(self) -> bool {
        matches!(self, Self::If | Self::Else | Self::Loop | Self::Defer)
    }

    pub fn closes_scope(self) -> bool {
        matches!(self, Self::Else | Self::EndIf | Self::EndLoop | Self::EndDefer)
    }
}

impl Indexing {
    /// The error for `index`, found in the index argument at `position`.
    pub fn out_of_range(&self, position: usize, index: i128, indexed: &[usize]) -> Error {
        let axis = self.axes[position];
        invalid!("index {index} is out of bounds for axis {axis} with size {}", indexed[axis])
            .in_op(self.name)
    }
}

impl Kernel {
    pub const DOT_PAIR_SIDE: usize = 256;

    /// Whether some values of the arguments raise an error.
    pub fn can_fail(&self) -> bool {
        match self {
            Self::Map { expr, .. }
            | Self::Reduce { expr, .. }
            | Self::Dot { epilogue: Some(expr), .. }
            | Self::DotPair { between: expr } => expr.terms.iter().any(|term| term.can_fail()),
            Self::Gather(_) | Self::Scatter { .. } | Self::Factor(_) => true,
            _ => false,
        }
    }
}

impl Op {
    /// Whether the result is the first argument, changed, so that its buffer can be taken over.
    pub fn overwrites_first_argument(&self) -> bool {
        matches!(
            self,
            Self::Update | Self::Kernel(Kernel::Scatter { .. } | Kernel::WindowScatter { .. })
        )
    }
}
