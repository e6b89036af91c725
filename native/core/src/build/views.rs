//! Calls that only change how a buffer is read.

use smallvec::smallvec;

use super::{Builder, axis_of, check_broadcast, check_rank, pick, split_axes};
use crate::layout::Tuple;
use crate::op::{Span, Spans, View};
use crate::{Axes, DType, Op, Result, Shape, Spec, Value, ensure};

impl Builder {
    pub(super) fn view(&mut self, x: Value, view: View, spec: Spec) -> Value {
        match self.known(x).and_then(|array| array.viewed(&view, &spec)) {
            Some(array) => self.constant(array),
            None => self.push(Op::View(view), &[x], [spec])[0],
        }
    }

    pub fn reshape(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        let (from, to) = (self.spec(x), Spec::new(self.dtype(x), shape)?);
        ensure!(
            from.size() == to.size(),
            "cannot reshape {} to {}",
            Tuple(&from.shape),
            Tuple(shape)
        );
        Ok(if *from == to { x } else { self.view(x, View::Reshape, to) })
    }

    pub fn transpose(&mut self, x: Value, axes: &[isize]) -> Result<Value> {
        check_rank("axes", axes.len(), self.rank(x))?;
        Ok(self.permute(x, &split_axes(axes, axes.len())?.0))
    }

    pub(super) fn permute(&mut self, x: Value, axes: &[usize]) -> Value {
        if axes.is_sorted() {
            return x;
        }
        let spec = Spec { dtype: self.dtype(x), shape: pick(&self.spec(x).shape, axes) };
        self.view(x, View::Transpose(Axes::from_slice(axes)), spec)
    }

    pub fn broadcast(&mut self, x: Value, shape: &[usize]) -> Result<Value> {
        check_broadcast(&self.spec(x).shape, shape)?;
        let spec = Spec::new(self.dtype(x), shape)?;
        Ok(if *self.spec(x) == spec { x } else { self.view(x, View::Broadcast, spec) })
    }

    /// Broadcasts with each axis of `x` landing on the matching one of `axes`.
    pub fn broadcast_along(&mut self, x: Value, shape: &[usize], axes: &[isize]) -> Result<Value> {
        check_rank("axes", axes.len(), self.rank(x))?;
        let (axes, _) = split_axes(axes, shape.len())?;
        let mut aligned: Shape = smallvec![1; shape.len()];
        for (&axis, &size) in axes.iter().zip(&self.spec(x).shape) {
            aligned[axis] = size;
        }
        let mut order: Axes = (0..axes.len()).collect();
        order.sort_by_key(|&i| axes[i]);
        let x = self.permute(x, &order);
        let x = self.reshape(x, &aligned)?;
        self.broadcast(x, shape)
    }

    pub fn reverse(&mut self, x: Value, axes: &[isize]) -> Result<Value> {
        let shape = self.shape(x);
        let mut spans = Span::whole(shape.len());
        for axis in split_axes(axes, shape.len())?.0 {
            spans[axis] = Span { start: shape[axis].saturating_sub(1), step: -1 };
        }
        Ok(self.spanned(x, spans, shape))
    }

    /// Slices as NumPy does: negative bounds count from the end, and bounds clip.
    pub fn slice(
        &mut self,
        x: Value,
        starts: &[isize],
        stops: &[isize],
        steps: &[isize],
    ) -> Result<Value> {
        let mut shape = self.shape(x);
        check_rank("starts", starts.len(), shape.len())?;
        check_rank("stops", stops.len(), shape.len())?;
        check_rank("strides", steps.len(), shape.len())?;
        let mut spans = Spans::new();
        for (axis, size) in shape.iter_mut().enumerate() {
            let (n, step) = (*size as isize, steps[axis]);
            ensure!(step != 0, "the stride of axis {axis} is 0");
            let back = isize::from(step < 0);
            let clip =
                |bound: isize| (if bound < 0 { bound + n } else { bound }).clamp(-back, n - back);
            let (start, stop) = (clip(starts[axis]), clip(stops[axis]));
            *size =
                (((stop - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs());
            spans.push(Span {
                start: start.max(0) as usize,
                step: if *size > 1 { step } else { 1 },
            });
        }
        Ok(self.spanned(x, spans, shape))
    }

    /// `length` elements from `start` along one axis, both in range.
    pub(super) fn narrow(&mut self, x: Value, axis: usize, start: usize, length: usize) -> Value {
        let (mut spans, mut shape) = (Span::whole(self.rank(x)), self.shape(x));
        (spans[axis].start, shape[axis]) = (start, length);
        self.spanned(x, spans, shape)
    }

    pub(super) fn spanned(&mut self, x: Value, spans: Spans, shape: Shape) -> Value {
        if shape == self.spec(x).shape && spans.iter().all(|span| span.step == 1) {
            return x;
        }
        self.view(x, View::Slice(spans), Spec { dtype: self.dtype(x), shape })
    }

    /// Reads the same bits as another type. A change of width rescales the last axis.
    pub fn bitcast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        let (from, mut shape) = (self.dtype(x), self.shape(x));
        if from.bits() < 8 || dtype.bits() < 8 || from == dtype {
            ensure!(from.bits() == dtype.bits(), "cannot view {from} as {dtype}");
            return self.cast(x, dtype);
        }
        if from.width() != dtype.width() {
            ensure!(!shape.is_empty(), "cannot view a scalar of type {from} as {dtype}");
            let last = axis_of(-1, shape.len())?;
            let bytes = shape[last] * from.width();
            ensure!(
                bytes.is_multiple_of(dtype.width()),
                "cannot view rows of {bytes} bytes as {dtype}"
            );
            shape[last] = bytes / dtype.width();
        }
        Ok(self.view(x, View::Bitcast, Spec::new(dtype, &shape)?))
    }
}
