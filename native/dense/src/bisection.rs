//! The eigenvalues of a real tridiagonal matrix by bisection, many side by side, and each one's
//! vector from a twisted factorisation (Parlett and Dhillon, "Fernando's solution to Wilkinson's
//! problem", 1997).
//!
//! Where the values are apart, nothing makes these vectors orthogonal but their accuracy, and double
//! precision gives enough of that for single. Those of small, close values are mended.

use std::array::from_fn;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use faer::linalg::matmul::matmul;
use faer::{Accum, MatRef};

use crate::entries::{self, by_columns};
use crate::{Failure, agenda, scalar::Scalar, scratch, simd};

const SMALLEST: usize = 16;
/// Values, and vectors, that are found side by side.
const LANES: usize = 32;
const ABREAST: usize = 8;
/// Rows from one scaling of the determinants to the next.
const UNSCALED: usize = 8;
/// The later halvings are for values near zero.
const HALVINGS: Range<usize> = 54..72;
/// Stands for zero in a matrix whose largest entry is about one.
const TINY: f64 = 1e-100;
/// A vector errs by at most its residual over the distance to the nearest other value.
const MOST_ERROR: f64 = 1e-8;
/// Values under this share of the largest crowd together in most data, and their vectors may err more.
const SMALL: f64 = 1e-3;
pub const MOST_MENDED_ERROR: f64 = 1e-3;

type Lanes = [f64; ABREAST];

struct Tridiagonal<'a> {
    diagonal: &'a [f64],
    /// Each entry joins that of the diagonal to the one before, so the first is zero.
    beside: &'a [f64],
    /// No eigenvalue is larger in magnitude.
    norm: f64,
}

/// For a matrix of `T`, once it is widened.
pub fn suits<T: Scalar>(n: usize) -> bool {
    T::IS_NARROW_REAL && n >= SMALLEST
}

/// Gives ascending values and their vectors, or false if some are too near each other or zero.
/// The vectors of small values may err by `small_error` before they are mended.
pub fn decompose<T: Scalar>(
    [diagonal, beside]: [&[T]; 2],
    small_error: f64,
    values: &mut [T],
    vectors: &mut [T],
    threads: usize,
) -> Result<bool, Failure> {
    let n = diagonal.len();
    let diagonal: Vec<f64> = entries::converted(diagonal)?;
    let beside =
        scratch::collected((0..n).map(|i| if i > 0 { beside[i - 1].cast() } else { 0.0 }))?;
    let largest = |entries: &[f64]| entries.iter().fold(0.0, |most, entry| entry.abs().max(most));
    let norm = largest(&diagonal) + 2.0 * largest(&beside);
    let matrix = Tridiagonal { diagonal: &diagonal, beside: &beside, norm };
    let mut found = scratch::zeros(n.next_multiple_of(LANES))?;
    let bisect = |(first, values): (usize, &mut [f64])| {
        let own = simd::vectorized(
            #[inline(always)]
            || matrix.values_from(first),
        );
        values.copy_from_slice(&own);
        Ok(None)
    };
    agenda::work_through(
        (0..).step_by(LANES).zip(found.chunks_mut(LANES)),
        threads,
        |_| true,
        bisect,
    )?;

    let found = &found[..n];
    // Zero counts as a neighbour, since the halvings leave a value very near it few right digits.
    let gap = |k: usize| {
        let others = [k.checked_sub(1), Some(k + 1)].map(|other| found.get(other?));
        others
            .into_iter()
            .flatten()
            .fold(found[k].abs(), |gap, other| gap.min((other - found[k]).abs()))
    };
    let most_error =
        |k: usize| if found[k].abs() < SMALL * norm { small_error } else { MOST_ERROR };
    let allowed = (0..n).map(|k| gap(k) * most_error(k)).fold(f64::INFINITY, f64::min);
    // The largest residual. Magnitudes order as their bits do, with NaN last.
    let worst = AtomicU64::new((f64::EPSILON * norm).to_bits());
    let suits = || f64::from_bits(worst.load(Relaxed)) < allowed;
    let solve = |(first, vectors): (usize, &mut [T])| {
        let (mut rows, mut pivots) = (
            scratch::collected((0..n).map(|_| [0.0; ABREAST]))?,
            scratch::collected((0..n).map(|_| [[0.0; ABREAST]; 2]))?,
        );
        let groups = (first..).step_by(ABREAST).zip(vectors.chunks_mut(ABREAST * n));
        for (first, vectors) in groups.take_while(|_| suits()) {
            let values = from_fn(|lane| found[(first + lane).min(n - 1)]);
            let [lengths, residuals] = simd::vectorized(
                #[inline(always)]
                || {
                    matrix.find_vectors(values, &mut rows, &mut pivots);
                    matrix.measure(values, &rows)
                },
            );
            for (lane, to) in vectors.chunks_exact_mut(n).enumerate() {
                let share =
                    if lengths[lane].is_finite() { lengths[lane].recip() } else { f64::NAN };
                worst.fetch_max((residuals[lane] * share).abs().to_bits(), Relaxed);
                to.iter_mut()
                    .zip(&rows)
                    .for_each(|(to, row)| *to = T::from_real(row[lane] * share));
            }
        }
        Ok(None)
    };
    agenda::work_through(
        (0..).step_by(LANES).zip(vectors.chunks_mut(LANES * n)),
        threads,
        |_| true,
        solve,
    )?;
    if !suits() {
        return Ok(false);
    }
    values.iter_mut().zip(found).for_each(|(to, &value)| *to = T::from_real(value));
    let (close, mut rest) = (f64::from_bits(worst.into_inner()) / MOST_ERROR, vectors);
    for cluster in found.chunk_by(|low, high| high - low < close) {
        let own = rest.split_off_mut(..cluster.len() * n).expect("a vector for each value");
        if cluster.len() > 1 && !mend(own, n, threads)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes nearly orthonormal vectors of `length` so, by the iteration of Newton and Schulz, which
/// squares their error each time. Returns whether that settled.
fn mend<T: Scalar>(vectors: &mut [T], length: usize, threads: usize) -> Result<bool, Failure> {
    const MOST_ROUNDS: usize = 4;
    let count = vectors.len() / length;
    let par = scratch::parallelism(threads, length, count, count);
    let (mut errors, mut before) =
        (scratch::zeros::<T>(count * count)?, scratch::zeros(vectors.len())?);
    for _ in 0..MOST_ROUNDS {
        before.copy_from_slice(vectors);
        let before = MatRef::from_column_major_slice(&before, length, count);
        matmul(
            by_columns(&mut errors, count),
            Accum::Replace,
            before.transpose(),
            before,
            T::one(),
            par,
        );
        errors.iter_mut().step_by(count + 1).for_each(|error| *error -= T::one());
        let squared: f64 = errors.iter().map(|error| error.to_complex().norm_sqr()).sum();
        matmul(
            by_columns(vectors, length),
            Accum::Add,
            before,
            by_columns(&mut errors, count),
            T::from_real(-0.5),
            par,
        );
        if squared < MOST_ERROR {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Tridiagonal<'_> {
    /// The determinants of the leading minors change sign once for each value below the shift. They
    /// need no division. Should they underflow, a value comes out wrong and its vector is refused.
    #[inline(always)]
    fn values_from(&self, first: usize) -> [f64; LANES] {
        let (mut shifts, mut reach) = ([0.0; LANES], self.norm);
        for halving in 0..HALVINGS.end {
            if halving >= HALVINGS.start
                && shifts.iter().all(|shift: &f64| reach < shift.abs() * MOST_ERROR)
            {
                break;
            }
            let (mut last, mut earlier, mut below) = ([1.0f64; LANES], [0.0; LANES], [0; LANES]);
            for (entries, besides) in
                self.diagonal.chunks(UNSCALED).zip(self.beside.chunks(UNSCALED))
            {
                for (&entry, &beside) in entries.iter().zip(besides) {
                    // A determinant of zero would stay so for good, if this were zero too.
                    let square = (beside * beside).max(TINY * TINY);
                    for lane in 0..LANES {
                        let next = (entry - shifts[lane]) * last[lane] - square * earlier[lane];
                        below[lane] += (next.to_bits() ^ last[lane].to_bits()) >> 63;
                        (earlier[lane], last[lane]) = (last[lane], next);
                    }
                }
                for lane in 0..LANES {
                    let scale = power_to_undo(last[lane].abs() + earlier[lane].abs());
                    (earlier[lane], last[lane]) = (earlier[lane] * scale, last[lane] * scale);
                }
            }
            reach /= 2.0;
            shifts = from_fn(|lane| {
                shifts[lane] + if below[lane] > (first + lane) as u64 { -reach } else { reach }
            });
        }
        shifts
    }

    /// Eliminates from both ends, and starts each vector where the two agree best.
    #[inline(always)]
    fn find_vectors(&self, values: Lanes, rows: &mut [Lanes], pivots: &mut [[Lanes; 2]]) {
        let (&Self { diagonal, beside, .. }, n) = (self, rows.len());
        let (mut down, mut up) = ([1.0; ABREAST], [1.0; ABREAST]);
        for (top, bottom) in (0..n).zip((0..n).rev()) {
            for (last, row, beside) in
                [(&mut down, top, beside[top]), (&mut up, bottom, self.after(bottom))]
            {
                for lane in 0..ABREAST {
                    let pivot = diagonal[row] - values[lane] - beside * beside / last[lane];
                    last[lane] = if pivot.abs() < TINY { TINY } else { pivot };
                }
            }
            (pivots[top][0], pivots[bottom][1]) = (down, up);
        }
        let (mut least, mut twists) = ([f64::INFINITY; ABREAST], [0; ABREAST]);
        for (row, ([down, up], entry)) in pivots.iter().zip(diagonal).enumerate() {
            for lane in 0..ABREAST {
                let misfit = (down[lane] + up[lane] - (entry - values[lane])).abs();
                twists[lane] = if misfit < least[lane] { row } else { twists[lane] };
                least[lane] = if misfit < least[lane] { misfit } else { least[lane] };
            }
        }
        let mut last = [1.0; ABREAST];
        for row in (0..n).rev() {
            let (after, [down, _]) = (self.after(row), pivots[row]);
            for lane in 0..ABREAST {
                let next = -after / down[lane] * last[lane];
                last[lane] = if row < twists[lane] { next } else { 1.0 };
            }
            rows[row] = last;
        }
        for (row, entries) in rows.iter_mut().enumerate() {
            let (before, [_, up]) = (beside[row], pivots[row]);
            for lane in 0..ABREAST {
                let next = -before / up[lane] * last[lane];
                last[lane] = if row > twists[lane] { next } else { entries[lane] };
            }
            *entries = last;
        }
    }

    /// The length of each vector, and of its residual.
    #[inline(always)]
    fn measure(&self, values: Lanes, rows: &[Lanes]) -> [Lanes; 2] {
        let at = |row: usize| rows.get(row).copied().unwrap_or_default();
        let mut squares = [[0.0; ABREAST]; 2];
        for (row, own) in rows.iter().enumerate() {
            let (above, below, after) = (at(row.wrapping_sub(1)), at(row + 1), self.after(row));
            for lane in 0..ABREAST {
                let residual = self.beside[row] * above[lane]
                    + (self.diagonal[row] - values[lane]) * own[lane]
                    + after * below[lane];
                squares[0][lane] += own[lane] * own[lane];
                squares[1][lane] += residual * residual;
            }
        }
        squares.map(|squares| squares.map(f64::sqrt))
    }

    /// What joins a row to the next.
    fn after(&self, row: usize) -> f64 {
        self.beside.get(row + 1).copied().unwrap_or(0.0)
    }
}

/// The power of two that brings a magnitude near one.
#[inline(always)]
fn power_to_undo(magnitude: f64) -> f64 {
    let exponent = magnitude.to_bits() & f64::INFINITY.to_bits();
    f64::from_bits((2 * 1f64.to_bits()).saturating_sub(exponent))
}

#[cfg(test)]
mod tests {
    use super::{MOST_MENDED_ERROR, decompose};

    /// Its callers would hide a failure, by taking another method.
    #[test]
    fn finds_values_that_are_apart() {
        let n = 301;
        let wave = |k: usize| (std::f64::consts::PI * (k + 1) as f64 / (n + 1) as f64).cos();
        let steps: Vec<_> = (0..n).map(|k| (k as f64 - 128.5) / 256.0).collect();
        let cases = [
            (vec![0.3; n], 0.4, (0..n).map(|k| 0.3 - 0.8 * wave(k)).collect()),
            (vec![3e-9; n], 4e-9, (0..n).map(|k| 3e-9 - 8e-9 * wave(k)).collect()),
            (steps.clone(), 0.0, steps),
        ];
        for (diagonal, beside, expected) in cases {
            let (mut values, mut vectors) = (vec![0.0; n], vec![0.0; n * n]);
            assert!(
                decompose(
                    [&diagonal, &vec![beside; n - 1]],
                    MOST_MENDED_ERROR,
                    &mut values,
                    &mut vectors,
                    1
                )
                .unwrap()
            );
            let error =
                values.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
            assert!(error < 1e-14 * expected[n - 1], "{error}");
        }
    }

    #[test]
    fn finds_small_values_that_are_close() {
        let n = 60;
        let size = |k: usize| if k < 40 { 1e-8 } else { 1.0 };
        let diagonal: Vec<_> = (0..n).map(|k| size(k) * (3.0 + k as f64 / 20.0)).collect();
        let beside: Vec<_> = (0..n - 1).map(size).collect();
        let (mut values, mut vectors) = (vec![0.0; n], vec![0.0; n * n]);
        assert!(
            decompose([&diagonal, &beside], MOST_MENDED_ERROR, &mut values, &mut vectors, 1)
                .unwrap()
        );
        for (i, j) in (0..n).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let cosine: f64 = (0..n).map(|k| vectors[i * n + k] * vectors[j * n + k]).sum();
            assert!(cosine.abs() < 1e-12, "{i} and {j}: {cosine}");
        }
    }
}
