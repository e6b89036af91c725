//! Matrix products over strided operands.

use faer::{Accum, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};

use crate::scalar::Scalar;

/// A matrix whose entry `(i, j)` lies `i * row_stride + j * col_stride` elements from `start`.
#[derive(Clone, Copy, Debug)]
pub struct Strided<T> {
    pub start: *const T,
    pub row_stride: isize,
    pub col_stride: isize,
}

/// The CPU device multiplies real matrices itself.
pub trait ComplexProduct: Copy {
    /// Writes the `m × n` product of `a` and `b` to `out`, or adds it, on the calling thread.
    /// Strides may be zero or negative.
    ///
    /// # Safety
    /// Every entry of `a` (`m × k`) and `b` (`k × n`) must be readable. Every entry of `out` must be
    /// writable, initialised if `accumulate`, and overlap neither another entry nor an operand.
    unsafe fn matmul(
        out: *mut Self,
        out_row_stride: usize,
        accumulate: bool,
        operands: [Strided<Self>; 2],
        sizes: [usize; 3],
    );
}

macro_rules! impl_product {
    ($type:ty) => {
        impl ComplexProduct for $type {
            unsafe fn matmul(
                out: *mut Self,
                out_row_stride: usize,
                accumulate: bool,
                [a, b]: [Strided<Self>; 2],
                [m, k, n]: [usize; 3],
            ) {
                // SAFETY: the caller vouches for every entry of the three matrices, and for `out`
                // being disjoint from the other two.
                let (out, a, b) = unsafe {
                    (
                        MatMut::from_raw_parts_mut(out, m, n, out_row_stride as isize, 1),
                        MatRef::from_raw_parts(a.start, m, k, a.row_stride, a.col_stride),
                        MatRef::from_raw_parts(b.start, k, n, b.row_stride, b.col_stride),
                    )
                };
                let mode = if accumulate { Accum::Add } else { Accum::Replace };
                product(out, mode, a, b, Self::ONE);
            }
        }
    };
}

impl_product!(Complex32);
impl_product!(Complex64);

pub fn subtract_product<T: Scalar>(out: MatMut<T>, a: MatRef<T>, b: MatRef<T>) {
    product(out, Accum::Add, a, b, T::from_real(-1.0));
}

/// faer's kernels want a column-major destination, which the transposed product has.
fn product<T: Scalar>(out: MatMut<T>, mode: Accum, a: MatRef<T>, b: MatRef<T>, by: T) {
    let (out, a, b) = (out.transpose_mut(), a.transpose(), b.transpose());
    faer::linalg::matmul::matmul(out, mode, b, a, by, Par::Seq);
}
