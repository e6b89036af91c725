//! The determinant, as the product of LU's pivots.

use num_complex::Complex64;

use crate::scaling::{self, EXPONENT_LIMIT};
use crate::{Failure, lu::Factors, scalar::Scalar, singularity};

/// How many entries of working memory [`crate::Dense::determinant`] needs.
pub fn room_for_determinant(n: usize) -> usize {
    3 * n * n
}

pub fn determinant<T: Scalar, Wide: Scalar>(
    a: &[T],
    n: usize,
    room: &mut [Wide],
    threads: usize,
) -> Result<T, Failure> {
    let (wide, room) = room.split_at_mut(n * n);
    let (room, packed) = room.split_at_mut(n * n);
    wide.iter_mut().zip(a).for_each(|(wide, value)| *wide = value.cast());
    let Some(scales) = scaling::row_scales(wide, n, threads)? else { return Ok(T::nan()) };
    let factors = Factors::of(wide, n, Some(&scales), [room, packed], threads)?;
    if singularity::has_noise_pivot(&factors, singularity::singular_margin(n))? {
        return Ok(T::zero());
    }
    let product = unscaled_product(&factors, &scales).to_complex();
    // An integer matrix has an integer determinant, so any fraction is rounding error.
    let integral = a.iter().all(|value| rounded(value.to_complex()) == value.to_complex());
    Ok(T::from_complex(if integral { rounded(product) } else { product }))
}

fn rounded(value: Complex64) -> Complex64 {
    Complex64::new(value.re.round(), value.im.round())
}

/// Keeps the exponent apart, so that only the final result can overflow or underflow.
fn unscaled_product<T: Scalar>(factors: &Factors<T>, scales: &[f64]) -> T {
    let split = |value: T| {
        let exponent = scaling::exponent(value.largest_part());
        (value.times(scaling::power_of_two(-exponent)), exponent)
    };
    let mut fraction = T::from_real(if factors.odd_permutation { -1.0 } else { 1.0 });
    let mut exponent = 0;
    for (k, &scale) in scales.iter().enumerate() {
        let (pivot, pivot_exponent) = split(factors.at(k, k));
        let (product, carry) = split(fraction * pivot);
        fraction = product;
        exponent += pivot_exponent + carry - scaling::exponent(scale);
    }
    while exponent != 0 {
        let step = exponent.clamp(-EXPONENT_LIMIT, EXPONENT_LIMIT);
        fraction = fraction.times(scaling::power_of_two(step));
        exponent -= step;
    }
    fraction
}
