//! The eigenvalues of a real tridiagonal matrix by bisection, many side by side, and each one's
//! vector from a twisted factorisation (Parlett and Dhillon, "Fernando's solution to Wilkinson's
//! problem", 1997).
//!
//! Nothing makes these vectors orthogonal but their accuracy. Double precision gives enough of that
//! for single, if the values are apart.

use std::array::from_fn;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Failure, agenda, entries, scalar::Scalar, scratch, simd};

const SMALLEST: usize = 16;
const LANES: usize = 32;
const HALVINGS: usize = 54;
/// Stands for zero in a matrix whose largest entry is about one.
const TINY: f64 = 1e-100;
/// A vector errs by at most its residual over the distance to the nearest other value.
const MOST_ERROR: f64 = 1e-8;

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
pub fn decompose<T: Scalar>(
    [diagonal, beside]: [&[T]; 2],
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
    // Zero counts as a neighbour, since a value near it has few right digits.
    let gap = |k: usize| {
        let others = [k.checked_sub(1), Some(k + 1)].map(|other| found.get(other?));
        others
            .into_iter()
            .flatten()
            .fold(found[k].abs(), |gap, other| gap.min((other - found[k]).abs()))
    };
    let suits = AtomicBool::new((0..n).all(|k| gap(k) * MOST_ERROR > f64::EPSILON * norm));
    let solve = |(first, vectors): (usize, &mut [T])| {
        let (mut vector, mut pivots) =
            (scratch::zeros(n)?, scratch::collected((0..n).map(|_| [0.0; 2]))?);
        for (k, to) in
            (first..).zip(vectors.chunks_exact_mut(n)).take_while(|_| suits.load(Relaxed))
        {
            matrix.find_vector(found[k], &mut vector, &mut pivots);
            let length = vector.iter().map(|x| x * x).sum::<f64>().sqrt();
            let residual = matrix.residual(found[k], &vector) / length;
            suits.fetch_and(length.is_finite() && residual <= gap(k) * MOST_ERROR, Relaxed);
            to.iter_mut().zip(&vector).for_each(|(to, x)| *to = T::from_real(x / length));
        }
        Ok(None)
    };
    agenda::work_through(
        (0..).step_by(LANES).zip(vectors.chunks_mut(LANES * n)),
        threads,
        |_| true,
        solve,
    )?;
    values.iter_mut().zip(found).for_each(|(to, &value)| *to = T::from_real(value));
    Ok(suits.into_inner())
}

impl Tridiagonal<'_> {
    /// As many pivots are negative as there are values below the shift.
    #[inline(always)]
    fn values_from(&self, first: usize) -> [f64; LANES] {
        let (mut shifts, mut reach) = ([0.0; LANES], self.norm);
        for _ in 0..HALVINGS {
            let (mut pivots, mut below) = ([1.0f64; LANES], [0; LANES]);
            for (&entry, &beside) in self.diagonal.iter().zip(self.beside) {
                // A pivot of zero makes the next infinite, which is right, unless this is zero too.
                let square = (beside * beside).max(TINY * TINY);
                for lane in 0..LANES {
                    pivots[lane] = entry - shifts[lane] - square / pivots[lane];
                    below[lane] += pivots[lane].to_bits() >> 63;
                }
            }
            reach /= 2.0;
            shifts = from_fn(|lane| {
                shifts[lane] + if below[lane] > (first + lane) as u64 { -reach } else { reach }
            });
        }
        shifts
    }

    /// Eliminates from both ends, and starts the vector where the two agree best.
    fn find_vector(&self, value: f64, vector: &mut [f64], pivots: &mut [[f64; 2]]) {
        let (&Self { diagonal, beside, .. }, n) = (self, vector.len());
        let next = |row: usize, beside: f64, earlier: f64| {
            let pivot = diagonal[row] - value - beside * beside / earlier;
            if pivot.abs() < TINY { TINY } else { pivot }
        };
        let (mut down, mut up) = (1.0, 1.0);
        for (top, bottom) in (0..n).zip((0..n).rev()) {
            (down, up) = (next(top, beside[top], down), next(bottom, self.after(bottom), up));
            (pivots[top][0], pivots[bottom][1]) = (down, up);
        }
        let misfit = |row: &usize| {
            (pivots[*row][0] + pivots[*row][1] - (diagonal[*row] - value)).abs().to_bits()
        };
        let twist = (0..n).min_by_key(misfit).unwrap_or(0);
        vector[twist] = 1.0;
        (0..twist).rev().for_each(|i| vector[i] = -beside[i + 1] / pivots[i][0] * vector[i + 1]);
        (twist + 1..n).for_each(|i| vector[i] = -beside[i] / pivots[i][1] * vector[i - 1]);
    }

    fn residual(&self, value: f64, vector: &[f64]) -> f64 {
        let at = |i: usize| vector.get(i).copied().unwrap_or(0.0);
        let row = |i: usize| {
            self.beside[i] * at(i.wrapping_sub(1))
                + (self.diagonal[i] - value) * at(i)
                + self.after(i) * at(i + 1)
        };
        (0..vector.len()).map(|i| row(i) * row(i)).sum::<f64>().sqrt()
    }

    /// What joins a row to the next.
    fn after(&self, row: usize) -> f64 {
        self.beside.get(row + 1).copied().unwrap_or(0.0)
    }
}
