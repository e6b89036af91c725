//! Calls that build an array from pieces: iota, concatenation, padding and slice updates.

use smallvec::smallvec;

use super::{Builder, axis_of, check_rank};
use crate::graph::Values;
use crate::layout::Tuple;
use crate::op::{Span, Spans};
use crate::{Axes, DType, Kernel, Op, Result, Shape, Spec, Value, ensure, invalid};

/// The padding of one axis. Negative edges crop.
#[derive(Clone, Copy, Debug, Default)]
pub struct Padding {
    pub low: isize,
    pub high: isize,
    pub interior: isize,
}

impl Builder {
    /// Counts along `axis`, or through all elements.
    pub fn iota(&mut self, dtype: DType, shape: &[usize], axis: Option<isize>) -> Result<Value> {
        let length = match axis {
            Some(axis) => shape[axis_of(axis, shape.len())?],
            None => Spec::new(dtype, shape)?.size(),
        };
        let counter =
            if dtype.bits() < 64 && length <= i32::MAX as usize { DType::S32 } else { DType::S64 };
        let counted = self.kernel(Kernel::Iota, &[], counter, &[length])?;
        let counted = self.cast(counted, dtype)?;
        match axis {
            Some(axis) => self.broadcast_along(counted, shape, &[axis]),
            None => self.reshape(counted, shape),
        }
    }

    pub fn concatenate(&mut self, parts: &[Value], axis: isize, out: DType) -> Result<Value> {
        let mut shape = self.shape(*parts.first().ok_or_else(|| invalid!("no arrays were given"))?);
        let (axis, mut length) = (axis_of(axis, shape.len())?, 0usize);
        for &part in parts {
            let own = &self.spec(part).shape;
            let fits =
                own.len() == shape.len() && (0..own.len()).all(|i| i == axis || own[i] == shape[i]);
            ensure!(
                fits,
                "cannot join shapes {} and {} along axis {axis}",
                Tuple(&shape),
                Tuple(own)
            );
            length = length.saturating_add(own[axis]);
        }
        shape[axis] = length;
        let parts = parts.iter().map(|&part| self.cast(part, out)).collect::<Result<Values>>()?;
        if let [only] = parts[..] {
            Ok(only)
        } else {
            self.op(Op::Concat { axis }, &parts, out, &shape)
        }
    }

    pub fn stack(&mut self, parts: &[Value], axis: isize, out: DType) -> Result<Value> {
        let parts = parts.iter().map(|&part| {
            let mut shape = self.shape(part);
            shape.insert(axis_of(axis, shape.len() + 1)?, 1);
            self.reshape(part, &shape)
        });
        let parts = parts.collect::<Result<Values>>()?;
        self.concatenate(&parts, axis, out)
    }

    pub fn pad(
        &mut self,
        x: Value,
        value: Value,
        padding: &[Padding],
        out: DType,
    ) -> Result<Value> {
        check_rank("paddings", padding.len(), self.rank(x))?;
        ensure!(self.rank(value) == 0, "the pad value must be a scalar, got {}", self.spec(value));
        let (mut kept, mut landing) = (Spans::new(), Spans::new());
        let (mut kept_shape, mut shape) = (Shape::new(), Shape::new());
        for (&size, &Padding { low, high, interior }) in self.spec(x).shape.iter().zip(padding) {
            ensure!(interior >= 0, "interior padding must not be negative, got {interior}");
            let (size, low, step) = (size as i128, low as i128, interior as i128 + 1);
            let total = low + high as i128 + ((size - 1) * step + 1).max(0);
            let total_size = usize::try_from(total)
                .map_err(|_| invalid!("padding gives an axis of size {total}"))?;
            // How many elements land before `position`.
            let before =
                |position: i128| (position - low + step - 1).div_euclid(step).clamp(0, size);
            let (first, count) = (before(0), before(total) - before(0));
            let start = if count > 0 { (low + first * step) as usize } else { 0 };
            kept.push(Span { start: first as usize, step: 1 });
            landing.push(Span { start, step: if count > 1 { step as isize } else { 1 } });
            kept_shape.push(count as usize);
            shape.push(total_size);
        }
        let x = self.spanned(x, kept, kept_shape);
        let x = self.cast(x, out)?;
        if self.spec(x).shape == shape {
            return Ok(x);
        }
        let value = self.cast(value, out)?;
        self.op(Op::Pad { spans: landing }, &[x, value], out, &shape)
    }

    /// Nx's slice: `spans` elements from clamped starts, then every `steps`-th of those.
    pub fn clamped_slice(
        &mut self,
        x: Value,
        starts: &[Value],
        spans: &[usize],
        steps: &[usize],
    ) -> Result<Value> {
        self.check_block(x, starts, spans)?;
        check_rank("strides", steps.len(), spans.len())?;
        ensure!(!steps.contains(&0), "strides must be positive, got {steps:?}");
        let shape: Shape =
            spans.iter().zip(steps).map(|(span, &step)| span.div_ceil(step)).collect();
        let steps: Axes =
            steps.iter().zip(spans).map(|(&step, &span)| step.min(span).max(1)).collect();
        let known: Option<Vec<_>> = starts.iter().map(|&start| self.known_scalar(start)).collect();
        if let Some(known) = known {
            let spans = crate::exec::clamped_spans(&self.spec(x).shape, &known, spans, &steps);
            return Ok(self.spanned(x, spans, shape));
        }
        let mut args: Values = smallvec![x];
        args.extend_from_slice(starts);
        self.op(Op::Slice { steps, spans: Shape::from_slice(spans) }, &args, self.dtype(x), &shape)
    }

    /// Nx's put_slice: starts are clamped so that all of the update fits.
    pub fn clamped_update(
        &mut self,
        x: Value,
        update: Value,
        starts: &[Value],
        out: DType,
    ) -> Result<Value> {
        self.check_block(x, starts, &self.spec(update).shape)?;
        let mut args: Values = smallvec![self.cast(x, out)?, self.cast(update, out)?];
        args.extend_from_slice(starts);
        self.op(Op::Update, &args, out, &self.shape(x))
    }

    /// Writes `update` from `starts`, which count from the end if negative. Missing leading axes
    /// of the update are ones, and what falls outside `x` is clipped.
    pub fn slice_update(&mut self, x: Value, update: Value, starts: &[isize]) -> Result<Value> {
        let (shape, mut block) = (self.shape(x), self.shape(update));
        check_rank("starts", starts.len(), shape.len())?;
        ensure!(
            block.len() <= shape.len(),
            "an update of shape {} does not fit in {}",
            Tuple(&block),
            Tuple(&shape)
        );
        block.insert_many(0, std::iter::repeat_n(1, shape.len() - block.len()));
        let mut update = self.reshape(update, &block)?;
        let mut clipped = Values::new();
        for (axis, (&start, &size)) in starts.iter().zip(&shape).enumerate() {
            let start = if start < 0 {
                size.saturating_add_signed(start)
            } else {
                size.min(start as usize)
            };
            update = self.narrow(update, axis, 0, block[axis].min(size - start));
            clipped.push(self.integer(start as i128, DType::S64)?);
        }
        self.clamped_update(x, update, &clipped, self.dtype(x))
    }

    fn check_block(&self, x: Value, starts: &[Value], block: &[usize]) -> Result<()> {
        let shape = &self.spec(x).shape;
        check_rank("starts", starts.len(), shape.len())?;
        let fits =
            block.len() == shape.len() && block.iter().zip(shape).all(|(part, all)| part <= all);
        ensure!(fits, "a block of shape {} does not fit in {}", Tuple(block), Tuple(shape));
        for start in starts.iter().map(|&start| self.spec(start)) {
            let valid = start.shape.is_empty() && start.dtype.is_integer();
            ensure!(valid, "starts must be integer scalars, got {start}");
        }
        Ok(())
    }
}
