//! Ops that Nx's gradients spell out in slower ones, found again from how their arguments were made.

use super::{Builder, Padding, Window};
use crate::expr::{Binary, Form};
use crate::op::View;
use crate::{DType, Kernel, Layout, Op, Result, Shape, Value};

impl Builder {
    /// The axis and the indices of a `take_along_axis` of `x`, if `coordinates` list what that reads:
    /// they join those indices with a count along every other axis.
    pub(super) fn spelled_out_along_axis(
        &mut self,
        x: Value,
        mut coordinates: Value,
    ) -> Option<(usize, Value)> {
        while let Op::View(View::Reshape) = self.source(coordinates)?.op {
            coordinates = self.source(coordinates)?.args[0];
        }
        let (joined, shape) = (self.source(coordinates)?, &self.spec(x).shape);
        let (rank, listed) = (shape.len(), self.shape(coordinates));
        if joined.op != (Op::Concat { axis: rank })
            || joined.args.len() != rank
            || listed[rank..] != [rank]
        {
            return None;
        }
        let counts = |axis: usize| {
            let part = joined.args[axis];
            let step = |i: usize| isize::from(i == axis && shape[i] > 1);
            listed[axis] == shape[axis]
                && self.spec(part).shape[rank] == 1
                && self.counted(part).is_some_and(|layout| {
                    (0..rank).all(|i| layout.stride_in(rank + 1, i) == step(i))
                })
        };
        let mut others = (0..rank).filter(|&axis| !counts(axis));
        let (axis, None) = (others.next()?, others.next()) else { return None };
        Some((axis, self.reshape(joined.args[axis], &listed[..rank]).ok()?))
    }

    /// The layout that `value` has over 0, 1, 2..., if it is a view of that.
    fn counted(&self, mut value: Value) -> Option<Layout> {
        let mut views = Vec::new();
        loop {
            let node = self.source(value)?;
            match &node.op {
                Op::Kernel(Kernel::Iota) => break,
                Op::View(view @ (View::Reshape | View::Broadcast)) => views.push((view, value)),
                Op::Kernel(Kernel::Map { expr, .. })
                    if self.dtype(value) == DType::S64
                        && matches!(expr.terms[..], [_, cast] if cast.form == Form::Cast(0)) => {}
                _ => return None,
            }
            value = node.args[0];
        }
        let count = Layout::dense(&self.spec(value).shape);
        views
            .into_iter()
            .try_rfold(count, |layout, (view, value)| layout.viewed(view, &self.spec(value).shape))
    }

    /// The window sum of `x`, if that is elements spread out with zeros just so that a window holds
    /// one of them. Each is then repeated, which is the gradient of a pool whose windows adjoin.
    pub(super) fn spelled_out_repeat(
        &mut self,
        x: Value,
        window: &Window,
        out: DType,
    ) -> Option<Result<Value>> {
        let (node, padded) = (self.source(x)?, self.shape(x));
        let Op::Pad { spans } = &node.op else { return None };
        let (spread, zero, rank) = (node.args[0], node.args[1], padded.len());
        let (sizes, results) = (self.shape(spread), window.positions(&padded).ok()?);
        let is_plain = |i: usize| {
            let Padding { low, high, interior } = window.padding[i];
            [low, high, interior] == [0; 3]
                && [window.steps[i], window.dilations[i]] == [1, 1]
                && results[i] > 0
                && (sizes[i] == 1 || sizes[i] > 1 && spans[i].step as usize == window.shape[i])
        };
        let is_zero = self.known_scalar(zero)?.real().to_bits() == 0 && !self.dtype(x).is_complex();
        let slides = window.shape.iter().any(|&size| size > 1);
        if !(is_zero && slides && window.padding.len() == rank && (0..rank).all(is_plain)) {
            return None;
        }
        let edges = (0..rank).map(|i| {
            let low = (spans[i].start + 1) as isize - window.shape[i] as isize;
            Padding {
                low,
                high: results[i] as isize - low - (sizes[i] * window.shape[i]) as isize,
                interior: 0,
            }
        });
        let edges: Vec<_> = edges.collect();
        Some(self.repeat(spread, &window.shape, zero, &edges, out))
    }

    fn repeat(
        &mut self,
        x: Value,
        times: &[usize],
        zero: Value,
        edges: &[Padding],
        out: DType,
    ) -> Result<Value> {
        let pairs: Vec<_> = self.spec(x).shape.iter().copied().zip(times.iter().copied()).collect();
        // As in a sum with zeros, a negative zero turns positive.
        let x = self.binary(Binary::Add, x, zero, out)?;
        let x =
            self.reshape(x, &pairs.iter().flat_map(|&(size, _)| [size, 1]).collect::<Shape>())?;
        let x = self.broadcast(
            x,
            &pairs.iter().flat_map(|&(size, times)| [size, times]).collect::<Shape>(),
        )?;
        let x =
            self.reshape(x, &pairs.iter().map(|(size, times)| size * times).collect::<Shape>())?;
        self.pad(x, zero, edges, out)
    }
}
