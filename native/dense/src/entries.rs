//! Checks and copies over every entry of a row-major matrix.

use crate::{Failure, scalar::Scalar, scratch};

pub fn all_finite<T: Scalar>(values: &[T]) -> bool {
    // No early exit, so that the loop vectorises.
    crate::simd::vectorized(
        #[inline(always)]
        || values.iter().fold(0, |faults, value| faults | u32::from(!value.finite())) == 0,
    )
}

pub fn fill_with_nan<T: Scalar, const N: usize>(outputs: [&mut [T]; N]) {
    for output in outputs {
        output.fill(T::nan());
    }
}

pub fn converted<T: Scalar, U: Scalar>(values: &[T]) -> Result<Vec<U>, Failure> {
    scratch::collected(values.iter().map(|value| value.cast()))
}

/// Writes `entry(row, column)` to all of `out`.
pub fn store<T: Scalar, U: Scalar>(
    out: &mut [T],
    columns: usize,
    entry: impl Fn(usize, usize) -> U,
) {
    for (i, row) in out.chunks_exact_mut(columns.max(1)).enumerate() {
        for (j, value) in row.iter_mut().enumerate() {
            *value = entry(i, j).cast();
        }
    }
}
