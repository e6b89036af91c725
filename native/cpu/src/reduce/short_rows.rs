//! Sums down many matrices of short rows, each row perhaps with a weight, as in the centroids of clouds
//! of points. These are products with a vector, whose kernel holds a whole row in its registers.

use std::ops::Range;

use tenrec_core::expr::Expr;
use tenrec_core::layout::Dim;
use tenrec_core::{Array, DType, Result, Scalar};

use crate::dot::narrow;
use crate::dot::product::Product;
use crate::walk::{summed_and_kept, view_along};
use crate::workers::Workers;

/// The lengths of rows for which this is the quickest way, without weights and with them.
const PLAIN_COLS: Range<usize> = 4..8;
const WEIGHTED_COLS: Range<usize> = 2..32;

/// Positions in the strides of every [`Dim`] here.
const WEIGHTS: usize = 0;
const MATRICES: usize = 1;
const OUT: usize = 2;

/// A batch of products.
pub struct ShortRows {
    weights: Option<Array>,
    matrices: Array,
    out: Array,
}

impl ShortRows {
    /// For the sum of `expr` over `shape` into `out`.
    pub fn find(expr: &Expr, shape: &[usize], args: &[Array], out: &Array) -> Option<Self> {
        let dtype = out.dtype();
        if !matches!(dtype, DType::F32 | DType::F64) || args.iter().any(|arg| arg.dtype() != dtype)
        {
            return None;
        }
        match args {
            [x] if expr.terms.len() == 1 => Self::with(shape, None, x, out),
            [a, b] if expr.is_product() => {
                Self::with(shape, Some(a), b, out).or_else(|| Self::with(shape, Some(b), a, out))
            }
            _ => None,
        }
    }

    fn with(
        shape: &[usize],
        weights: Option<&Array>,
        matrices: &Array,
        out: &Array,
    ) -> Option<Self> {
        let arrays = [weights.unwrap_or(matrices), matrices, out];
        let [summed, mut batch] = summed_and_kept(shape, arrays);
        let ([rows], cols) = (&summed[..], &batch.pop()?) else { return None };
        let suits = cols.strides[MATRICES..] == [1, 1]
            && batch.last()?.strides[MATRICES] != 0
            && match weights {
                Some(_) => WEIGHTED_COLS.contains(&cols.size) && cols.strides[WEIGHTS] == 0,
                None => PLAIN_COLS.contains(&cols.size),
            };
        let view = |i: usize, matrix: &[&Dim]| {
            // SAFETY: these are the array's own elements.
            unsafe { view_along(arrays[i], i, batch.iter().chain(matrix.iter().copied())) }
        };
        let [a, b] = suits.then(|| [view(WEIGHTS, &[rows]), view(MATRICES, &[rows, cols])])?;
        narrow::suits(&Product::new(&a, &b, batch.len(), 1)).then(|| Self {
            weights: weights.and(Some(a)),
            matrices: b,
            out: view(OUT, &[cols]),
        })
    }

    /// # Safety
    /// Nothing else uses the output.
    pub unsafe fn run(&self, workers: &Workers) -> Result<()> {
        let (Self { weights, matrices, out }, batch) = (self, self.out.shape().len() - 1);
        let ones = || {
            Array::scalar(Scalar::Integer(1), out.dtype())?
                .broadcast_to(&matrices.shape()[..=batch])
        };
        let weights = weights.clone().map_or_else(ones, Ok)?;
        // As in a plain sum, negative zeros alone give a negative zero.
        // SAFETY: passed on from the caller. The product suits whatever its weights' strides are.
        unsafe { narrow::run(workers, &Product::new(&weights, matrices, batch, 1), -0.0, out) }
    }
}
