//! The form of a graph that most passes work on. A step reads each value through a layout, so
//! no view ever stands between two steps, and a row-major value's shape can change freely.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::compose::Region;
use crate::expr::{Expr, Form};
use crate::graph::Values;
use crate::op::{Control, View};
use crate::{Array, DType, Kernel, Layout, Op, Shape, Spec, Value};

/// A value, seen through a layout over the row-major positions of its elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub value: Value,
    /// Axes of one element have stride 0, so that equal views are equal layouts.
    pub layout: Layout,
}

/// The inputs of an expression are already broadcast to the shape that it is evaluated over.
#[derive(Clone)]
pub struct Step {
    pub op: Op,
    pub args: Vec<Operand>,
    pub outs: Values,
}

#[derive(Clone, Default)]
pub struct Plan {
    pub specs: Vec<Spec>,
    /// For each value, whether its array is sure to be row-major.
    pub dense: Vec<bool>,
    /// No step defines these.
    pub constants: FxHashMap<Value, Array>,
    pub params: Vec<Value>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Operand>,
}

impl Operand {
    pub fn new(value: Value, mut layout: Layout) -> Self {
        for (stride, &size) in layout.strides.iter_mut().zip(&layout.shape) {
            *stride *= isize::from(size != 1);
        }
        Self { value, layout }
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The number of elements, counting broadcast ones once.
    pub fn distinct(&self) -> usize {
        self.layout
            .axes()
            .map(|(size, stride)| if stride == 0 { size.min(1) } else { size })
            .product()
    }

    pub fn viewed(&self, view: &View, shape: &[usize]) -> Option<Self> {
        Some(Self::new(self.value, self.layout.viewed(view, shape)?))
    }

    pub fn broadcast(self, shape: &[usize]) -> Self {
        if self.shape() == shape {
            self
        } else {
            self.viewed(&View::Broadcast, shape).expect("a checked broadcast")
        }
    }

    /// Splits each axis into several of these sizes.
    pub fn split(&self, pieces: &[Shape]) -> Self {
        self.viewed(&View::Reshape, &pieces.iter().flatten().copied().collect::<Shape>())
            .expect("any axis can be split")
    }

    pub fn transposed(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let (shape, strides) = axes
            .into_iter()
            .map(|axis| (self.layout.shape[axis], self.layout.strides[axis]))
            .unzip();
        Self { value: self.value, layout: Layout { offset: self.layout.offset, shape, strides } }
    }

    pub fn cut(&mut self, axis: usize, range: &Range<usize>) {
        let Layout { offset, shape, strides } = &mut self.layout;
        *offset = offset.wrapping_add_signed(range.start as isize * strides[axis]);
        shape[axis] = range.len();
        strides[axis] *= isize::from(range.len() != 1);
    }

    /// The view that makes this operand of its value.
    pub fn view(&self) -> View {
        View::Strided { offset: self.layout.offset, strides: self.layout.strides.clone() }
    }
}

impl Step {
    pub fn control(&self) -> Option<Control> {
        match self.op {
            Op::Control(marker) => Some(marker),
            _ => None,
        }
    }

    pub fn can_fail(&self) -> bool {
        matches!(&self.op, Op::Kernel(kernel) if kernel.can_fail())
    }

    /// Whether the result reads the first argument's buffer.
    pub fn is_view(&self) -> bool {
        matches!(self.op, Op::View(_) | Op::Slice { .. })
    }

    /// The expression of a map that has one output and no row folds.
    pub fn plain_map(&self) -> Option<&Expr> {
        match &self.op {
            Op::Kernel(Kernel::Map { expr, .. }) if expr.outputs.len() == 1 && !expr.has_rows() => {
                Some(expr)
            }
            _ => None,
        }
    }

    /// Copies are written as maps, so that they fuse with the maps around them.
    pub fn copy(source: Operand, dtype: DType, out: Value) -> Self {
        let expr = Expr::identity(dtype);
        let op = Op::Kernel(Kernel::Map { expr, shape: source.layout.shape.clone() });
        Self { op, args: vec![source], outs: Values::from_slice(&[out]) }
    }

    pub fn is_copy(&self) -> bool {
        self.plain_map()
            .is_some_and(|expr| matches!(expr.terms[..], [term] if term.form == Form::Input(0)))
    }
}

impl Plan {
    pub fn new_value(&mut self, spec: Spec, dense: bool) -> Value {
        self.specs.push(spec);
        self.dense.push(dense);
        self.specs.len() - 1
    }

    pub fn whole(&self, value: Value) -> Operand {
        Operand::new(value, Layout::dense(&self.specs[value].shape))
    }

    pub fn spec(&self, operand: &Operand) -> Spec {
        Spec { dtype: self.specs[operand.value].dtype, shape: operand.layout.shape.clone() }
    }

    /// The bytes of memory that the operand reads, at most.
    pub fn bytes_read(&self, operand: &Operand) -> usize {
        let spec = &self.specs[operand.value];
        operand.distinct().min(spec.size()) * spec.dtype.width()
    }

    /// Whether the operand is all of its value's elements in their order, in any shape.
    pub fn is_in_order(&self, operand: &Operand) -> bool {
        operand.layout.size() == self.specs[operand.value].size() && operand.layout.is_row_major()
    }

    pub fn region(&self, operand: &Operand) -> Option<Region> {
        operand.layout.region_in(&self.specs[operand.value].shape)
    }

    /// Whether the operand is a view of its value whatever layout that turns out to have.
    pub fn is_free(&self, operand: &Operand) -> bool {
        self.dense[operand.value] || self.region(operand).is_some()
    }

    /// What `outer` shows of `inner`. The result is free, or at worst costs one copy of no more
    /// elements than `inner` has.
    pub fn compose(&self, inner: &Operand, outer: &Layout) -> Option<Operand> {
        let composed = Operand::new(inner.value, inner.layout.through(outer)?);
        let free = self.is_free(&composed);
        (free
            || self.specs[inner.value].size() <= inner.distinct()
                && !self.constants.contains_key(&inner.value))
        .then_some(composed)
    }

    /// The arguments of `map` but for the one at `input`, over a space of another `shape`.
    pub fn other_inputs(&self, map: &Step, input: usize, shape: &[usize]) -> Option<Vec<Operand>> {
        let (space, others) =
            (Layout::dense(shape), map.args.iter().enumerate().filter(|&(i, _)| i != input));
        others.map(|(_, arg)| self.compose(arg, &space)).collect()
    }

    /// The operand's elements, if they are known.
    pub fn constant(&self, operand: &Operand) -> Option<Array> {
        self.constants.get(&operand.value)?.viewed(&operand.view(), &self.spec(operand))
    }

    /// How many operands read each value.
    pub fn read_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.specs.len()];
        for operand in self.steps.iter().flat_map(|step| &step.args).chain(&self.outputs) {
            counts[operand.value] += 1;
        }
        counts
    }

    /// Keeps the steps at these positions, in this order.
    pub fn reorder(&mut self, order: impl IntoIterator<Item = usize>) {
        let mut steps: Vec<_> = std::mem::take(&mut self.steps).into_iter().map(Some).collect();
        self.steps.reserve(steps.len());
        self.steps.extend(order.into_iter().map(|i| steps[i].take().expect("each step once")));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(usize) -> bool) {
        let mut positions = 0..;
        self.steps.retain(|_| positions.next().is_some_and(&mut keep));
    }
}
