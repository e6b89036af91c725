//! Checks calls and lowers them to ops. All shape and type rules live here, for every device.

mod along_axis;
mod contract;
mod control;
mod conv;
mod elementwise;
mod formula;
mod indexing;
mod linalg;
mod phases;
mod random;
mod rearrange;
mod reduce;
mod spelled_out;
mod views;
mod window;

pub use contract::DotAxes;
pub use conv::Conv;
pub use elementwise::Logical;
pub use indexing::IndexRules;
pub use rearrange::Padding;
pub use reduce::Aggregate;
pub use window::Window;

use std::cell::Cell;

use smallvec::smallvec;

use crate::graph::Values;
use crate::layout::{Tuple, inverse};
use crate::{Array, DType, Graph, Kernel, Node, Op, Result, Scalar, Shape, Spec, Value, ensure};

/// Grows a graph one checked call at a time.
#[derive(Default)]
pub struct Builder {
    graph: Graph,
    /// For each value, the node that defines it.
    sources: Vec<Option<usize>>,
    scopes: control::Scopes,
    missed_a_number: Cell<bool>,
}

impl Builder {
    pub fn new() -> Self {
        let mut builder = Self::default();
        // Enough for a binary op, and few enough for malloc's per-thread cache, which 4 are not.
        builder.graph.nodes.reserve_exact(3);
        builder
    }

    pub fn spec(&self, value: Value) -> &Spec {
        &self.graph.specs[value]
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.spec(value).shape.clone()
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.spec(value).dtype
    }

    fn rank(&self, value: Value) -> usize {
        self.spec(value).shape.len()
    }

    /// The next argument of the graph.
    pub fn parameter(&mut self, spec: Spec) -> Value {
        self.sources.push(None);
        let value = self.graph.new_value(spec);
        self.graph.params.push(value);
        value
    }

    pub fn constant(&mut self, array: Array) -> Value {
        let spec = array.spec();
        self.push(Op::Constant(array), &[], [spec])[0]
    }

    /// An array with `value` everywhere, which takes the memory of one element.
    pub fn full(&mut self, value: Scalar, dtype: DType, shape: &[usize]) -> Result<Value> {
        Ok(self.constant(Array::scalar(value, dtype)?.broadcast_to(shape)?))
    }

    fn integer(&mut self, value: i128, dtype: DType) -> Result<Value> {
        self.full(Scalar::Integer(value), dtype, &[])
    }

    /// Whether the graph might be another, had an argument been a constant with one value.
    pub fn missed_a_number(&self) -> bool {
        self.missed_a_number.get()
    }

    pub fn finish(mut self, outputs: &[Value]) -> Result<Graph> {
        self.graph.outputs = Values::from_slice(outputs);
        self.scopes.check_finished(&self.graph)?;
        Ok(self.graph)
    }

    fn source(&self, value: Value) -> Option<&Node> {
        Some(&self.graph.nodes[self.sources[value]?])
    }

    /// The array behind a value, if it is already known.
    fn known(&self, value: Value) -> Option<&Array> {
        match &self.source(value)?.op {
            Op::Constant(array) => Some(array),
            _ => None,
        }
    }

    fn push(&mut self, op: Op, args: &[Value], specs: impl IntoIterator<Item = Spec>) -> Values {
        let mut outs: Values = smallvec![];
        for spec in specs {
            self.sources.push(Some(self.graph.nodes.len()));
            outs.push(self.graph.new_value(spec));
        }
        self.graph.nodes.push(Node { op, args: Values::from_slice(args), outs: outs.clone() });
        outs
    }

    fn op(&mut self, op: Op, args: &[Value], dtype: DType, shape: &[usize]) -> Result<Value> {
        Ok(self.push(op, args, [Spec::new(dtype, shape)?])[0])
    }

    fn kernel(
        &mut self,
        kernel: Kernel,
        args: &[Value],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Value> {
        self.op(Op::Kernel(kernel), args, dtype, shape)
    }
}

/// The shape that all of `shapes` broadcast to, aligned at their last axes.
pub fn broadcast_shapes<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Shape> {
    let mut joint = Shape::new();
    for shape in shapes {
        let fits =
            joint.iter().rev().zip(shape.iter().rev()).all(|(&a, &b)| a == b || a == 1 || b == 1);
        ensure!(fits, "cannot broadcast shapes {} and {}", Tuple(&joint), Tuple(shape));
        joint.insert_from_slice(0, &shape[..shape.len().saturating_sub(joint.len())]);
        for (size, &other) in joint.iter_mut().rev().zip(shape.iter().rev()) {
            if *size == 1 {
                *size = other;
            }
        }
    }
    Ok(joint)
}

pub(crate) fn check_broadcast(from: &[usize], to: &[usize]) -> Result<()> {
    let fits = from.iter().rev().zip(to.iter().rev()).all(|(&a, &b)| a == b || a == 1);
    ensure!(fits && from.len() <= to.len(), "cannot broadcast {} to {}", Tuple(from), Tuple(to));
    Ok(())
}

/// Checks an axis, which counts from the end if negative.
fn axis_of(axis: isize, rank: usize) -> Result<usize> {
    let index = if axis < 0 { rank.wrapping_add_signed(axis) } else { axis as usize };
    ensure!(index < rank, "axis {axis} is out of bounds for rank {rank}");
    Ok(index)
}

/// Checks distinct axes, and returns them with the remaining ones.
fn split_axes(axes: &[isize], rank: usize) -> Result<(crate::Axes, crate::Axes)> {
    let mut taken: smallvec::SmallVec<[bool; 16]> = smallvec![false; rank];
    let chosen = axes.iter().map(|&axis| {
        let index = axis_of(axis, rank)?;
        ensure!(!std::mem::replace(&mut taken[index], true), "axis {axis} is repeated in {axes:?}");
        Ok(index)
    });
    let chosen = chosen.collect::<Result<_>>()?;
    Ok((chosen, (0..rank).filter(|&axis| !taken[axis]).collect()))
}

fn pick(shape: &[usize], axes: &[usize]) -> Shape {
    axes.iter().map(|&axis| shape[axis]).collect()
}

fn join(parts: &[&[usize]]) -> Shape {
    parts.iter().flat_map(|part| part.iter().copied()).collect()
}

fn check_rank(what: &str, given: usize, rank: usize) -> Result<()> {
    ensure!(given == rank, "expected {rank} {what}, one for each axis, got {given}");
    Ok(())
}
