//! The determinant, as the product of LU's pivots.

use num_complex::Complex64;

use crate::scaling::{self, EXPONENT_LIMIT};
use crate::small::unrolled;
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
    if Wide::EPSILON < T::EPSILON
        && let Some(value) = by_formula::<T, Wide>(a)
    {
        return Ok(value.cast());
    }
    unrolled!(n => of_size(a, n, room, threads))
}

/// That of a matrix of two or three rows, unless its terms cancel so far that precision would be
/// lost. In `Wide`, none of them can overflow or underflow.
fn by_formula<T: Scalar, Wide: Scalar>(entries: &[T]) -> Option<Wide> {
    const MOST_CANCELLED: f64 = (1 << 16) as f64;
    let at = |i: usize| entries[i].cast::<Wide>();
    let minor = |[a, b, c, d]: [usize; 4]| {
        let (down, up) = (at(a) * at(d), at(b) * at(c));
        (down - up, down.largest_part() + up.largest_part())
    };
    let (value, size) = match entries.len() {
        4 => minor([0, 1, 2, 3]),
        9 => [[4, 5, 7, 8], [5, 3, 8, 6], [3, 4, 6, 7]].map(minor).into_iter().enumerate().fold(
            (Wide::zero(), 0.0),
            |(sum, sizes), (i, (value, size))| {
                (sum + at(i) * value, sizes + at(i).largest_part() * size)
            },
        ),
        _ => return None,
    };
    (value.largest_part() * MOST_CANCELLED > size).then_some(value)
}

#[inline(always)]
fn of_size<T: Scalar, Wide: Scalar>(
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
#[inline(always)]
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
