//! General square systems.

use faer::MatRef;

use crate::triangular::{self, Triangle};
use crate::{Failure, entries, lu::Factors, scalar::Scalar, singularity};

/// Single precision is trusted while its pivots are this many times clear of singular.
const SINGLE_PRECISION_CAUTION: f64 = 4.0;

pub fn solve<T: Scalar>(
    a: &[T],
    b: &[T],
    n: usize,
    columns: usize,
    x: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    if !entries::all_finite(a) {
        entries::fill_with_nan([x]);
        return Ok(());
    }
    let (factors, scales) = Factors::<T>::equilibrated(entries::converted(a)?, n, threads)?;
    let caution = if T::EPSILON > f64::EPSILON { SINGLE_PRECISION_CAUTION } else { 1.0 };
    let is_singular =
        || singularity::has_noise_pivot(&factors, caution * singularity::singular_margin(n));
    let mut arrange = || {
        arrange(b, &factors.origins, &scales, x);
        entries::all_finite(&factors.packed)
    };
    let (is_singular, is_finite) =
        if threads > 1 { rayon::join(is_singular, arrange) } else { (is_singular(), arrange()) };
    if is_singular? {
        return Err(Failure::Singular);
    }
    if !is_finite {
        // Dividing by a pivot that overflowed would give plausible zeros.
        entries::fill_with_nan([x]);
        return Ok(());
    }
    triangular::substitute(
        MatRef::from_row_major_slice(&factors.packed, n, n),
        &[Triangle::UnitLower, Triangle::Upper],
        triangular::row_major_mut(x, n, columns),
        threads,
    );
    Ok(())
}

/// Moves and scales the rows of `b` into `x`, as the matrix's own were.
fn arrange<T: Scalar>(b: &[T], origins: &[usize], scales: &[f64], x: &mut [T]) {
    let columns = x.len().checked_div(origins.len()).unwrap_or(0);
    crate::simd::vectorized(
        #[inline(always)]
        || {
            for (row, &origin) in x.chunks_exact_mut(columns.max(1)).zip(origins) {
                let scale = scales[origin];
                for (x, b) in row.iter_mut().zip(&b[origin * columns..]) {
                    *x = b.times(scale);
                }
            }
        },
    );
}

/// Solves in `T`, and if that cannot tell the matrix from a singular one, lets `Wide` decide.
pub fn solve_or_widen<T: Scalar, Wide: Scalar>(
    a: &[T],
    b: &[T],
    n: usize,
    columns: usize,
    x: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    match solve(a, b, n, columns, x, threads) {
        Err(Failure::Singular) if Wide::EPSILON < T::EPSILON => {
            let (a, b) = (entries::converted(a)?, entries::converted(b)?);
            let mut wide = crate::scratch::zeros::<Wide>(x.len())?;
            solve(&a, &b, n, columns, &mut wide, threads)?;
            entries::store(x, columns, |i, j| wide[i * columns + j]);
            Ok(())
        }
        result => result,
    }
}
