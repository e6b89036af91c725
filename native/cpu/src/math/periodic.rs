//! Sine, cosine and tangent.

use std::f64::consts::FRAC_2_PI;

use num_traits::{One, WrappingAdd, Zero};

use super::{Float, polynomial, series};
use crate::simd::Level;

/// π/2 as parts whose products with quadrant numbers are exact, and the rest.
const RIGHT_ANGLE: [f64; 4] = [
    1.570_796_326_734_125_6,
    6.077_100_506_303_966e-11,
    2.022_266_248_711_166_5e-21,
    8.478_427_660_368_9e-32,
];

/// A Chebyshev fit of `(tan(r) - r) / r³` in `r²`.
const SINGLE_TANGENT: [f64; 7] = [
    0.004_003_292_98,
    0.000_910_353_967,
    0.010_137_514_3,
    0.021_570_172_9,
    0.054_001_06,
    0.133_332_003,
    0.333_333_342,
];

/// `N` terms of the series of the sine or the cosine, the first of which has this degree.
const fn taylor<const N: usize>(degree: usize) -> [f64; N] {
    let (mut terms, mut factorial, mut n) = ([0.0; N], 1.0, 0);
    while n < degree + 2 * N {
        if n >= degree && (n - degree).is_multiple_of(2) {
            terms[N - 1 - (n - degree) / 2] = if n % 4 < 2 { 1.0 } else { -1.0 } / factorial;
        }
        n += 1;
        factorial *= n as f64;
    }
    terms
}

/// Whether the angle's remainder in its quadrant would be inaccurate.
#[inline(always)]
pub fn is_far_angle<T: Float>(x: T) -> bool {
    x.abs() > T::of(1e5)
}

/// The nearest multiple of a right angle in the low bits, and the rest.
#[inline(always)]
fn reduced<T: Float>(level: Level, x: T) -> (T::Bits, T) {
    let shifted = level.mul_add(x, T::of(FRAC_2_PI), T::rounder());
    let (k, [a, b, c, d]): (f64, _) = ((shifted - T::rounder()).into(), RIGHT_ANGLE);
    let less = |rest: f64, part: f64| level.mul_add(k, -part, rest);
    let rest = less(x.into(), a);
    (
        shifted.bits(),
        T::of(if T::SINGLE { less(rest, b + c) } else { less(less(less(rest, b), c), d) }),
    )
}

#[inline(always)]
fn sine_and_cosine<T: Float>(level: Level, r: T) -> (T, T) {
    let sine = series(level, r * r, const { taylor::<4>(3) }, const { taylor::<8>(3) });
    let cosine = series(level, r * r, const { taylor::<6>(0) }, const { taylor::<9>(0) });
    (level.mul_add(r * r * r, sine, r), cosine)
}

#[inline(always)]
fn is_even<T: Float>(quadrant: T::Bits) -> bool {
    (quadrant & T::Bits::one()).is_zero()
}

#[inline(always)]
fn turned_sine<T: Float>(level: Level, x: T, right_angles: T::Bits) -> T {
    let (quadrant, r) = reduced(level, x);
    let (sine, cosine) = sine_and_cosine(level, r);
    let quadrant = quadrant.wrapping_add(&right_angles);
    let value = if is_even::<T>(quadrant) { sine } else { cosine };
    T::with_bits(value.bits() ^ quadrant >> 1 << (8 * size_of::<T>() - 1))
}

#[inline(always)]
pub fn sin<T: Float>(level: Level, x: T) -> T {
    if x == T::ZERO { x } else { turned_sine(level, x, T::Bits::zero()) }
}

#[inline(always)]
pub fn cos<T: Float>(level: Level, x: T) -> T {
    turned_sine(level, x, T::Bits::one())
}

#[inline(always)]
pub fn tan<T: Float>(level: Level, x: T) -> T {
    let (quadrant, r) = reduced(level, x);
    // In f32, the quotient of the two series would err by over 4 ULP.
    let (rise, run) = match T::SINGLE {
        true => (level.mul_add(r * r * r, polynomial(level, r * r, SINGLE_TANGENT), r), T::ONE),
        false => sine_and_cosine(level, r),
    };
    let (above, below) = if is_even::<T>(quadrant) { (rise, run) } else { (-run, rise) };
    if x == T::ZERO { x } else { above / below }
}
