//! Tells a pivot that is only rounding noise from one that is merely small.
//!
//! Rounding makes LU the exact factors of A + E. To first order, E moves pivot k by a fraction
//! yᵀEx of itself, where yᵀ is row k of L⁻¹ and x is column k of U⁻¹. Unlike a threshold on the
//! pivot or on the condition number, that fraction does not depend on how A's rows and columns
//! are scaled.

use crate::small::{self, unrolled};
use crate::{Failure, lu::Factors, scalar::Scalar, scratch, triangular::subtract_multiple};

/// Weighing a pivot takes quadratic time, so larger matrices have only two pivots weighed.
const EXHAUSTIVE_SIZE: usize = 12;
const LANES: usize = 8;

/// Whether some pivot is less than `margin` times its typical rounding error.
#[inline(always)]
pub fn has_noise_pivot<T: Scalar>(factors: &Factors<T>, margin: f64) -> Result<bool, Failure> {
    let n = factors.n;
    if (0..n).any(|k| factors.at(k, k).is_zero()) {
        return Ok(true);
    }
    if n <= small::LARGEST && margin * unrolled!(n => noise_bound(factors.packed, n)) < 1.0 {
        return Ok(false);
    }
    let mut vectors = scratch::zeros(2 * n)?;
    let mut weights = scratch::zeros(2 * n)?;
    Ok(crate::simd::vectorized(
        #[inline(always)]
        || {
            let suspect = if n > EXHAUSTIVE_SIZE { Some(most_cancelled(factors)) } else { None };
            for k in (1..n).filter(|&k| k == n - 1 || suspect.is_none_or(|suspect| k == suspect)) {
                if margin * relative_noise(factors, k, &mut vectors, &mut weights) >= 1.0 {
                    return true;
                }
            }
            false
        },
    ))
}

/// No less than any pivot's [`relative_noise`], and enough to clear most small matrices. It
/// substitutes magnitudes, which bounds every column of U⁻¹ and every row of L⁻¹ at once.
#[inline(always)]
fn noise_bound<T: Scalar>(packed: &[T], n: usize) -> f64 {
    let at = |i: usize, j: usize| packed[i * n + j].magnitude();
    let (mut x, mut y, mut total) = ([0.0; small::LARGEST], [0.0; small::LARGEST], 0.0);
    for i in (0..n).rev() {
        let remainder = (i + 1..n).fold(1.0, |sum, j| sum + at(i, j) * x[j]);
        y[i] = (i + 1..n).fold(1.0, |sum, j| sum + at(j, i) * y[j]);
        x[i] = remainder / at(i, i);
        // Each of the two weights is at most twice the square of its sum here.
        total += 2.0 * remainder * y[i];
    }
    T::EPSILON * total
}

/// The pivot that is smallest beside the terms that were subtracted to give it.
#[inline(always)]
fn most_cancelled<T: Scalar>(factors: &Factors<T>) -> usize {
    let (n, mut most) = (factors.n, (0.0, 0));
    // Several columns of U at a time, so that each of its cache lines is read once.
    for first in (0..n).step_by(LANES) {
        let mut sums = [0.0; LANES];
        let is_whole = first + LANES <= n;
        if is_whole {
            let lower: [&[T]; LANES] =
                std::array::from_fn(|k| &factors.packed[(first + k) * n..][..first]);
            for (j, upper) in factors.packed.chunks_exact(n).take(first).enumerate() {
                let upper = upper[first..].first_chunk::<LANES>().expect("whole columns");
                for k in 0..LANES {
                    sums[k] += lower[k][j].largest_part() * upper[k].largest_part();
                }
            }
        }
        for j in if is_whole { first } else { 0 }..n.min(first + LANES) {
            for k in first.max(j + 1)..n.min(first + LANES) {
                sums[k - first] +=
                    factors.at(k, j).largest_part() * factors.at(j, k).largest_part();
            }
        }
        for (k, sum) in (first..n).zip(sums) {
            let cancellation = sum / factors.at(k, k).largest_part();
            if cancellation >= most.0 {
                most = (cancellation, k);
            }
        }
    }
    most.1
}

/// The sums of the products of `a` and `b`, and of the products' squares.
#[inline(always)]
fn products_and_squares<T: Scalar>(a: &[T], b: &[T]) -> (T, f64) {
    let (mut sums, mut squares) = ([T::zero(); LANES], [0.0; LANES]);
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a.iter().zip(b) {
        for i in 0..LANES {
            sums[i] += a[i] * b[i];
            squares[i] += square(a[i] * b[i]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| (a * b, square(a * b)));
    let (sums, squares) = std::hint::black_box((sums, squares));
    sums.into_iter()
        .zip(squares)
        .chain(rest)
        .fold((T::zero(), 0.0), |all, one| (all.0 + one.0, all.1 + one.1))
}

#[inline(always)]
fn square<T: Scalar>(value: T) -> f64 {
    value.largest_part() * value.largest_part()
}

/// The root mean square of yᵀEx, if each product lᵢⱼuⱼₘ is rounded independently.
#[inline(always)]
fn relative_noise<T: Scalar>(
    factors: &Factors<T>,
    k: usize,
    vectors: &mut [T],
    weights: &mut [f64],
) -> f64 {
    let n = factors.n;
    let row = |i: usize| &factors.packed[i * n..][..=k];
    let (x, y) = vectors[..2 * (k + 1)].split_at_mut(k + 1);
    let (x_weights, y_weights) = weights[..2 * (k + 1)].split_at_mut(k + 1);
    y.fill(T::zero());
    y_weights.fill(0.0);
    y[k] = T::one();
    for i in (0..=k).rev() {
        let (sum, weight) = products_and_squares(&row(i)[i + 1..], &x[i + 1..]);
        let remainder = if i == k { T::one() } else { -sum };
        x[i] = remainder.over(row(i)[i]);
        x_weights[i] = weight + square(remainder);

        let factor = y[i];
        y_weights[i] += square(factor);
        subtract_multiple(&mut y[..i], factor, row(i));
        for (weight, &l) in y_weights[..i].iter_mut().zip(row(i)) {
            *weight += square(factor * l);
        }
    }
    // A weight that overflowed reflects extreme scaling, and says nothing about rounding.
    let terms = x_weights.iter().zip(&*y_weights).map(|(x, y)| x * y);
    T::EPSILON * terms.filter(|term| term.is_finite()).sum::<f64>().sqrt()
}

/// The margin under which a double-precision matrix counts as singular. Long sums round their
/// partial results too, which the estimate leaves out, so it grows with the size.
pub fn singular_margin(n: usize) -> f64 {
    2.0 + (n as f64).sqrt() / 2.0
}
