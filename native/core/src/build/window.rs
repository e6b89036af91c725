//! Sliding windows. They are a view, so pooling is a reduction and convolution a product.

use super::{Aggregate, Builder, Padding, check_rank};
use crate::expr::Fold;
use crate::layout::Tuple;
use crate::op::View;
use crate::{Axes, DType, Kernel, Kind, Result, Scalar, Shape, Spec, Value, ensure};

/// Each field has one entry for each axis.
#[derive(Clone, Debug)]
pub struct Window {
    pub shape: Shape,
    pub steps: Axes,
    pub dilations: Axes,
    pub padding: Vec<Padding>,
}

impl Window {
    /// How many windows fit along each axis of a `padded` shape.
    pub(super) fn positions(&self, padded: &[usize]) -> Result<Shape> {
        for (what, list) in [
            ("window sizes", &self.shape),
            ("strides", &self.steps),
            ("dilations", &self.dilations),
        ] {
            check_rank(what, list.len(), padded.len())?;
            ensure!(!list.contains(&0), "{what} must be positive, got {:?}", &list[..]);
        }
        let along = |(i, &size): (usize, &usize)| {
            let reach = (self.shape[i] - 1).saturating_mul(self.dilations[i]);
            size.saturating_sub(reach).div_ceil(self.steps[i])
        };
        Ok(padded.iter().enumerate().map(along).collect())
    }
}

impl Builder {
    /// Pads `x` with `fill` and views it with twice the rank: window positions, then window contents.
    pub fn windows(&mut self, x: Value, fill: Value, window: &Window, out: DType) -> Result<Value> {
        let x = self.pad(x, fill, &window.padding, out)?;
        let positions = window.positions(&self.spec(x).shape)?;
        // A step that is never taken could be large enough to overflow a stride.
        let taken = |steps: &Axes, counts: &Shape| {
            steps
                .iter()
                .zip(counts)
                .map(|(&step, &count)| if count > 1 { step } else { 1 })
                .collect()
        };
        let view = View::Windows {
            steps: taken(&window.steps, &positions),
            dilations: taken(&window.dilations, &window.shape),
        };
        Ok(self.view(x, view, Spec::new(out, &super::join(&[&positions, &window.shape]))?))
    }

    pub fn window_fold(
        &mut self,
        fold: Fold,
        x: Value,
        window: &Window,
        out: DType,
    ) -> Result<Value> {
        if fold == Fold::Sum
            && let Some(repeated) = self.spelled_out_repeat(x, window, out)
        {
            return repeated;
        }
        let (dtype, rank) = (self.dtype(x), self.rank(x) as isize);
        let identity = Scalar::Real(match fold {
            Fold::Sum => 0.0,
            Fold::Product => 1.0,
            Fold::Min => f64::INFINITY,
            Fold::Max => f64::NEG_INFINITY,
        });
        let fill = self.full(identity, dtype, &[])?;
        let windows = self.windows(x, fill, window, dtype)?;
        let axes: Vec<_> = (rank..2 * rank).collect();
        self.reduce(Aggregate::Fold(fold), windows, &axes, false, out)
    }

    /// Adds each of `values` to an array of `initial`, at the extreme of its window of `x`.
    pub fn window_scatter(
        &mut self,
        [x, values, initial]: [Value; 3],
        largest: bool,
        window: &Window,
        out: DType,
    ) -> Result<Value> {
        let (shape, from) = (self.shape(x), self.dtype(x));
        ensure!(!out.is_complex() && !from.is_complex(), "complex numbers have no order");
        ensure!(window.dilations.iter().all(|&d| d == 1), "windows cannot be dilated here");
        check_rank("paddings", window.padding.len(), shape.len())?;
        let limit = Spec::MAX_ELEMENTS;
        let sane = |p: &Padding| {
            p.interior == 0 && p.low.unsigned_abs().max(p.high.unsigned_abs()) <= limit
        };
        ensure!(window.padding.iter().all(sane), "invalid padding {:?}", window.padding);
        let padded: Shape = shape
            .iter()
            .zip(&window.padding)
            .map(|(n, p)| n.saturating_add_signed(p.low + p.high))
            .collect();
        let positions = window.positions(&padded)?;
        let given = &self.spec(values).shape;
        ensure!(
            *given == positions,
            "expected values of shape {}, got {}",
            Tuple(&positions),
            Tuple(given)
        );
        Spec::new(out, &window.shape)?;
        if positions.contains(&0) {
            let initial = self.cast(initial, out)?;
            return self.broadcast(initial, &shape);
        }

        // One lane must order `x` and sum the values.
        let lane = match (from.lane(), out.lane()) {
            (a, b) if a == b => a,
            _ if from.kind() == Kind::Float || out.kind() == Kind::Float => DType::F64,
            _ => DType::S64,
        };
        let initial = self.cast(initial, lane)?;
        let args =
            [self.broadcast(initial, &shape)?, self.cast(x, lane)?, self.cast(values, lane)?];
        let kernel = Kernel::WindowScatter {
            largest,
            window: window.shape.clone(),
            steps: window.steps.iter().zip(&padded).map(|(&step, &size)| step.min(size)).collect(),
            low: window.padding.iter().map(|padding| padding.low).collect(),
        };
        let result = self.kernel(kernel, &args, lane, &shape)?;
        self.cast(result, out)
    }
}
