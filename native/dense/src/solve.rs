//! General square systems.

use crate::elimination::System;
use crate::{Failure, entries, lu::Factors, scalar::Scalar, scaling, scratch, singularity, small};

/// Single precision is trusted while its pivots are this many times clear of singular.
const SINGLE_PRECISION_CAUTION: f64 = 4.0;

/// How many entries of working memory [`crate::Dense::solve`] needs.
pub fn room_to_solve(n: usize, columns: usize) -> usize {
    n * (2 * n + columns)
}

fn solve<T: Scalar>(
    a: &[T],
    b: &[T],
    n: usize,
    x: &mut [T],
    room: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    let Some(scales) = scaling::row_scales(a, n, threads)? else {
        entries::fill_with_nan([x]);
        return Ok(());
    };
    let (matrix, room) = room.split_at_mut(n * n);
    let (packed, sides) = room.split_at_mut(n * n);
    let caution = if T::EPSILON > f64::EPSILON { SINGLE_PRECISION_CAUTION } else { 1.0 };
    let mut is_finite = true;
    let mut check = |factors: &Factors<T>| {
        is_finite = entries::all_finite(factors.packed);
        match singularity::has_noise_pivot(factors, caution * singularity::singular_margin(n))? {
            true => Err(Failure::Singular),
            false => Ok(()),
        }
    };
    if n <= small::LARGEST && b.len() <= small::LARGEST * n {
        let factors = small::factor(a, n, Some(&scales), packed);
        check(&factors)?;
        small::solve(&factors, &scales, b, x);
    } else {
        let eliminated =
            System { a, b, n, scales: Some(&scales) }.eliminate(matrix, sides, threads)?;
        eliminated.substitute(sides, x, threads, || check(&eliminated.factors(packed)))?;
    }
    if !is_finite {
        // Dividing by a pivot that overflowed would give plausible zeros.
        entries::fill_with_nan([x]);
    }
    Ok(())
}

/// Solves in `T`, and if that cannot tell the matrix from a singular one, lets `Wide` decide.
pub fn solve_or_widen<T: Scalar, Wide: Scalar>(
    a: &[T],
    b: &[T],
    n: usize,
    columns: usize,
    x: &mut [T],
    room: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    match solve(a, b, n, x, room, threads) {
        Err(Failure::Singular) if Wide::EPSILON < T::EPSILON => {
            let (a, b) = (entries::converted(a)?, entries::converted(b)?);
            let mut wide = scratch::zeros::<Wide>(x.len())?;
            solve(&a, &b, n, &mut wide, &mut scratch::zeros(room.len())?, threads)?;
            entries::store(x, columns, |i, j| wide[i * columns + j]);
            Ok(())
        }
        result => result,
    }
}
