//! Matrix products.

use std::iter::repeat_n;

use super::{Builder, join, pick, split_axes};
use crate::expr::{Expr, Fold};
use crate::layout::Tuple;
use crate::{DType, Kernel, Result, Scalar, Shape, Value, ensure};

/// One operand's part in a product.
#[derive(Clone, Debug)]
pub struct DotAxes {
    pub contracted: Vec<isize>,
    pub batch: Vec<isize>,
}

/// A product of one row or column this short is not worth a matrix kernel.
const SHORT: usize = 64;

impl Builder {
    pub fn dot(
        &mut self,
        a: Value,
        a_axes: &DotAxes,
        b: Value,
        b_axes: &DotAxes,
        out: DType,
    ) -> Result<Value> {
        let (batch, contracted) = (a_axes.batch.len(), a_axes.contracted.len());
        let split = |x, axes: &DotAxes| {
            split_axes(&[&axes.batch[..], &axes.contracted].concat(), self.rank(x))
        };
        let ((a_shared, a_free), (b_shared, b_free)) = (split(a, a_axes)?, split(b, b_axes)?);
        let (a_shape, b_shape) = (&self.spec(a).shape, &self.spec(b).shape);
        ensure!(
            batch == b_axes.batch.len() && pick(a_shape, &a_shared) == pick(b_shape, &b_shared),
            "cannot contract axes {:?} of {} with axes {:?} of {}, batched over {:?} and {:?}",
            a_axes.contracted,
            Tuple(a_shape),
            b_axes.contracted,
            Tuple(b_shape),
            a_axes.batch,
            b_axes.batch
        );
        let a = self.permute(a, &join(&[&a_shared[..batch], &a_free, &a_shared[batch..]]));
        let b = self.permute(b, &join(&[&b_shared, &b_free]));
        self.product(a, b, batch, contracted, out)
    }

    /// `[batch.., m.., k..]` by `[batch.., k.., n..]`.
    pub(super) fn product(
        &mut self,
        a: Value,
        b: Value,
        batch: usize,
        contracted: usize,
        out: DType,
    ) -> Result<Value> {
        let (a_shape, b_shape) = (self.shape(a), self.shape(b));
        let (outer, inner) = a_shape.split_at(a_shape.len() - contracted);
        let (rows, columns) = (&outer[batch..], &b_shape[batch + contracted..]);
        let (shape, lane) = (join(&[outer, columns]), out.lane());
        let [m, k, n] = [rows, inner, columns].map(|sizes| sizes.iter().product::<usize>());
        if k == 0 {
            return self.full(Scalar::Integer(0), out, &shape);
        }
        let tiny = m.saturating_mul(n).saturating_mul(k) <= SHORT;
        // A fold can run along the batch, which suits depthwise convolution but not attention.
        let is_plain_row = contracted == 1 && k >= SHORT / 4 && m.max(n) >= SHORT / 2;
        let thin =
            k == 1 || m.max(n) == 1 || m.min(n) == 1 && k < SHORT && batch > 0 && !is_plain_row;
        let product = if lane.is_integer() || tiny || thin {
            let ones = |count| repeat_n(1, count).collect::<Shape>();
            let a = self.reshape(a, &join(&[&a_shape, &ones(columns.len())]))?;
            let b =
                self.reshape(b, &join(&[&outer[..batch], &ones(rows.len()), &b_shape[batch..]]))?;
            let expr = Expr::product(self.dtype(a), self.dtype(b), lane);
            let axes = (outer.len()..a_shape.len()).collect();
            let sums = self.fold(expr, &[a, b], join(&[&a_shape, columns]), Fold::Sum, axes)?;
            self.reshape(sums, &shape)?
        } else {
            let args = [self.factor_of(a, lane)?, self.factor_of(b, lane)?];
            self.kernel(Kernel::Dot { batch, contracted, epilogue: None }, &args, lane, &shape)?
        };
        self.cast(product, out)
    }

    /// `x` in a type that the product kernel reads for a result in `lane`.
    pub(super) fn factor_of(&mut self, x: Value, lane: DType) -> Result<Value> {
        let readable = lane == DType::F32 && matches!(self.dtype(x), DType::F16 | DType::BF16);
        if readable { Ok(x) } else { self.cast(x, lane) }
    }
}
