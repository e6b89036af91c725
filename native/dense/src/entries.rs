//! Checks and copies over every entry of a matrix, which is row-major unless a name says otherwise.

use std::array::from_fn;

use faer::MatMut;

use crate::{Failure, scalar::Scalar, scratch};

pub fn by_columns<T>(values: &mut [T], rows: usize) -> MatMut<'_, T> {
    let columns = values.len() / rows;
    MatMut::from_column_major_slice_mut(values, rows, columns)
}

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
    // A few rows at a time, since the entries may lie by columns.
    const BAND: usize = 8;
    crate::simd::vectorized(
        #[inline(always)]
        move || {
            for (band, rows) in out.chunks_mut(BAND * columns.max(1)).enumerate() {
                let height = rows.len() / columns.max(1);
                for j in 0..columns {
                    for i in 0..height {
                        rows[i * columns + j] = entry(band * BAND + i, j).cast();
                    }
                }
            }
        },
    );
}

/// Transposes in place, in squares that are moved as vectors.
pub fn transpose_square<T: Scalar>(values: &mut [T], n: usize) {
    const SIDE: usize = 4;
    /// Rows that are done together, so that all of each cache line in their columns is used.
    const BAND: usize = 16;
    let whole = n / SIDE * SIDE;
    let turned = |values: &[T], i: usize, j: usize| -> [[T; SIDE]; SIDE] {
        let square: [[T; SIDE]; SIDE] =
            from_fn(|d| *values[(i + d) * n + j..].first_chunk().expect("a square"));
        from_fn(|d| square.map(|line| line[d]))
    };
    for band in (0..whole).step_by(BAND) {
        for j in (band..whole).step_by(SIDE) {
            for i in (band..(band + BAND).min(j + SIDE)).step_by(SIDE) {
                let (upper, lower) = (turned(values, i, j), turned(values, j, i));
                for d in 0..SIDE {
                    values[(j + d) * n + i..][..SIDE].copy_from_slice(&upper[d]);
                    values[(i + d) * n + j..][..SIDE].copy_from_slice(&lower[d]);
                }
            }
        }
    }
    for j in whole..n {
        (0..j).for_each(|i| values.swap(i * n + j, j * n + i));
    }
}
