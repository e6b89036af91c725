//! Decompositions and solvers, over the last two axes of batched matrices.

use super::{Builder, join};
use crate::expr::Unary;
use crate::graph::Values;
use crate::layout::Tuple;
use crate::op::Factor;
use crate::{Axes, DType, Kernel, Op, Result, Shape, Spec, Value, ensure};

impl Builder {
    /// The factors of `a` as `out`. `complete` asks QR for a square Q.
    pub fn factorize(
        &mut self,
        factor: Factor,
        a: Value,
        complete: bool,
        out: DType,
    ) -> Result<Values> {
        let (_, m, n) = self.matrices(a, !matches!(factor, Factor::Qr | Factor::Svd { .. }))?;
        let least = m.min(n);
        let shapes: &[&[usize]] = match factor {
            Factor::Cholesky => &[&[n, n]],
            Factor::Qr if complete => &[&[m, m], &[m, n]],
            Factor::Qr => &[&[m, least], &[least, n]],
            Factor::Lu => &[&[n, n], &[n, n], &[n, n]],
            Factor::Eigh => &[&[n], &[n, n]],
            Factor::Svd { full: true } => &[&[m, m], &[least], &[n, n]],
            Factor::Svd { full: false } => &[&[m, least], &[least], &[least, n]],
            Factor::Determinant => &[&[]],
            Factor::Solve | Factor::TriangularSolve { .. } => {
                return Err(crate::invalid!("a solver needs two arrays"));
            }
        };
        self.factor_kernel(factor, &[a], shapes, out)
    }

    /// Solves `a x = b`, for matrices or vectors `b`, reading one triangle of `a` if `lower` is set.
    pub fn solve(&mut self, a: Value, b: Value, lower: Option<bool>, out: DType) -> Result<Value> {
        let (batch, n, _) = self.matrices(a, true)?;
        let shape = self.shape(b);
        let columns = match shape.strip_prefix(&batch[..]) {
            Some(&[rows]) if rows == n => 1,
            Some(&[rows, columns]) if rows == n => columns,
            _ => {
                return Err(crate::invalid!(
                    "cannot solve a system of shape {} for {}",
                    Tuple(&self.shape(a)),
                    Tuple(&shape)
                ));
            }
        };
        let b = self.reshape(b, &join(&[&batch, &[n, columns]]))?;
        let factor = lower.map_or(Factor::Solve, |lower| Factor::TriangularSolve { lower });
        let x = self.factor_kernel(factor, &[a, b], &[&[n, columns]], out)?[0];
        self.reshape(x, &shape)
    }

    /// Solves `op(a) x = b`, or `x op(a) = b`, where `op` may transpose and conjugate.
    pub fn triangular_solve(
        &mut self,
        [mut a, b]: [Value; 2],
        [lower, left_side, transpose, conjugate]: [bool; 4],
        out: DType,
    ) -> Result<Value> {
        self.matrices(a, true)?;
        if conjugate && self.dtype(a).is_complex() {
            a = self.unary(Unary::Conjugate, a, self.dtype(a))?;
        }
        // `x a = b` is `a' x' = b'`.
        let (flip_a, flip_b) = (transpose == left_side, !left_side && self.rank(b) == self.rank(a));
        let (a, b) = (self.flipped(a, flip_a), self.flipped(b, flip_b));
        let x = self.solve(a, b, Some(lower != flip_a), out)?;
        Ok(self.flipped(x, flip_b))
    }

    fn flipped(&mut self, x: Value, flip: bool) -> Value {
        let rank = self.rank(x);
        let mut axes: Axes = (0..rank).collect();
        if flip {
            axes.swap(rank - 2, rank - 1);
        }
        self.permute(x, &axes)
    }

    /// The batch shape, rows and columns.
    fn matrices(&self, a: Value, square: bool) -> Result<(Shape, usize, usize)> {
        match &self.spec(a).shape[..] {
            &[ref batch @ .., m, n] if m == n || !square => Ok((batch.into(), m, n)),
            other => {
                let kind = if square { "square matrices" } else { "matrices" };
                Err(crate::invalid!("expected {kind}, got shape {}", Tuple(other)))
            }
        }
    }

    fn factor_kernel(
        &mut self,
        factor: Factor,
        args: &[Value],
        shapes: &[&[usize]],
        out: DType,
    ) -> Result<Values> {
        ensure!(!out.is_integer(), "the result must be of a float or complex type, got {out}");
        let (batch, lane) = (self.matrices(args[0], false)?.0, out.lane());
        let count = batch.iter().product();
        let args = args.iter().map(|&arg| {
            let (_, m, n) = self.matrices(arg, false)?;
            let arg = self.cast(arg, lane)?;
            self.reshape(arg, &[count, m, n])
        });
        let args = args.collect::<Result<Values>>()?;
        let specs = shapes.iter().map(|shape| Spec::new(lane, &join(&[&[count], shape])));
        let outs = self.push(
            Op::Kernel(Kernel::Factor(factor)),
            &args,
            specs.collect::<Result<Vec<_>>>()?,
        );
        let finish = |(result, shape): (Value, &&[usize])| {
            let result = self.reshape(result, &join(&[&batch, shape]))?;
            self.cast(result, out)
        };
        outs.into_iter().zip(shapes).map(finish).collect()
    }
}
