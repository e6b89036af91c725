//! Tells a pivot that is only rounding noise from one that is merely small.
//!
//! Rounding makes LU the exact factors of A + E. To first order, E moves pivot k by a fraction
//! yᵀEx of itself, where yᵀ is row k of L⁻¹ and x is column k of U⁻¹. Unlike a threshold on the
//! pivot or on the condition number, that fraction does not depend on how A's rows and columns
//! are scaled.

use crate::{Failure, lu::Factors, scalar::Scalar, scratch, triangular::subtract_multiple};

/// Weighing a pivot takes quadratic time, so larger matrices have only two pivots weighed.
const EXHAUSTIVE_SIZE: usize = 12;

/// Whether some pivot is less than `margin` times its typical rounding error.
pub fn has_noise_pivot<T: Scalar>(factors: &Factors<T>, margin: f64) -> Result<bool, Failure> {
    let n = factors.n;
    if (0..n).any(|k| factors.at(k, k).is_zero()) {
        return Ok(true);
    }
    let mut vectors = scratch::zeros(2 * n)?;
    let mut weights = scratch::zeros(2 * n)?;
    let is_noise = |k| margin * relative_noise(factors, k, &mut vectors, &mut weights) >= 1.0;
    Ok(if n <= EXHAUSTIVE_SIZE {
        (1..n).any(is_noise)
    } else {
        [most_cancelled(factors), n - 1].into_iter().any(is_noise)
    })
}

/// The pivot that is smallest beside the terms that were subtracted to give it.
fn most_cancelled<T: Scalar>(factors: &Factors<T>) -> usize {
    let cancellation = |k| {
        let term = |j| factors.at(k, j).largest_part() * factors.at(j, k).largest_part();
        (0..k).map(term).sum::<f64>() / factors.at(k, k).largest_part()
    };
    let ranked = (0..factors.n).map(|k| (cancellation(k), k));
    ranked.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, k)| k)
}

/// The root mean square of yᵀEx, if each product lᵢⱼuⱼₘ is rounded independently.
fn relative_noise<T: Scalar>(
    factors: &Factors<T>,
    k: usize,
    vectors: &mut [T],
    weights: &mut [f64],
) -> f64 {
    let n = factors.n;
    let row = |i: usize| &factors.packed[i * n..][..=k];
    let square = |value: T| value.largest_part() * value.largest_part();
    let (x, y) = vectors[..2 * (k + 1)].split_at_mut(k + 1);
    let (x_weights, y_weights) = weights[..2 * (k + 1)].split_at_mut(k + 1);
    y.fill(T::zero());
    y_weights.fill(0.0);
    y[k] = T::one();
    for i in (0..=k).rev() {
        let mut remainder = if i == k { T::one() } else { T::zero() };
        let mut weight = 0.0;
        for (&u, &x) in row(i)[i + 1..].iter().zip(&x[i + 1..]) {
            remainder -= u * x;
            weight += square(u * x);
        }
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
