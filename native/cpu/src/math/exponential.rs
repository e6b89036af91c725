//! The exponential, and functions made from it.

use std::f64::consts::LOG2_E;

use num_traits::WrappingAdd;

use super::{Float, horner, polynomial};
use crate::simd::Level;

/// A minimax fit of `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const SINGLE_SERIES: [f64; 5] =
    [0.001_388_251, 0.008_366_58, 0.041_667_2, 0.166_665_43, 0.499_999_97];

/// The Taylor series of the same.
const DOUBLE_SERIES: [f64; 12] = {
    let (mut series, mut factorial, mut n) = ([0.0; 12], 1.0, 2);
    while n < 14 {
        factorial *= n as f64;
        series[13 - n] = 1.0 / factorial;
        n += 1;
    }
    series
};

/// `x - k ln(2)`.
#[inline(always)]
fn remainder<T: Float>(level: Level, x: T, k: T) -> T {
    level.mul_add(k, T::of(-T::LN_2[1]), level.mul_add(k, T::of(-T::LN_2[0]), x))
}

/// `k` in the low bits, and `m`, such that `exp(x) = 2^k (1 + m)`.
#[inline(always)]
fn split<T: Float>(level: Level, x: T) -> (T::Bits, T) {
    let shifted = level.mul_add(x, T::of(LOG2_E), T::rounder());
    let r = remainder(level, x, shifted - T::rounder());
    let series = if T::SINGLE {
        polynomial(level, r, SINGLE_SERIES)
    } else {
        polynomial(level, r, DOUBLE_SERIES)
    };
    (shifted.bits(), level.mul_add(r * r, series, r))
}

/// `base` with `exponent`, already in place, added to its own.
#[inline(always)]
fn raised<T: Float>(base: f64, exponent: T::Bits) -> T {
    T::with_bits(T::of(base).bits().wrapping_add(&exponent))
}

/// The largest argument of [`exp`].
#[inline(always)]
pub fn largest_exponent<T: Float>() -> T {
    T::either(71.0, 672.0)
}

/// The power of two is taken too large and the series as much too small, so that one product
/// rounds subnormal results. The lowest power is zero, as underflowing is slow on some processors.
#[inline(always)]
pub fn exp<T: Float>(level: Level, x: T) -> T {
    let (lowest, bias) = (T::either(-104.7, -745.9), T::either(151.0, 1076.0));
    let shrink = 1.0 / (2u64 << T::FRACTION) as f64;
    let x = if x < lowest { lowest } else { x };
    let shifted = level.mul_add(x, T::of(LOG2_E), T::rounder() + bias);
    let r = remainder(level, x, shifted - (T::rounder() + bias));
    let series = if T::SINGLE {
        horner(level, r, SINGLE_SERIES.map(|term| term * shrink))
    } else {
        polynomial(level, r, DOUBLE_SERIES.map(|term| term * shrink))
    };
    let series = level.mul_add(level.mul_add(series, r, T::of(shrink)), r, T::of(shrink));
    series * T::with_bits(shifted.bits() << T::FRACTION)
}

#[inline(always)]
pub fn expm1<T: Float>(level: Level, x: T) -> T {
    let lowest = T::of(-40.0);
    let (k, m) = split(level, if x < lowest { lowest } else { x.at_most(T::either(89.0, 710.0)) });
    let half_scale = raised::<T>(0.5, k << T::FRACTION);
    let half = level.mul_add(m, half_scale, half_scale - T::of(0.5));
    if x.abs() < T::of(1e-30) { x } else { half + half }
}

#[inline(always)]
pub fn tanh<T: Float>(level: Level, x: T) -> T {
    let magnitude = x.abs().at_most(T::of(20.0));
    let (k, m) = split(level, magnitude + magnitude);
    let scale = raised::<T>(1.0, k << T::FRACTION);
    let expm1 = level.mul_add(m, scale, scale - T::ONE);
    (expm1 / (expm1 + T::of(2.0))).copysign(x)
}

#[inline(always)]
pub fn sigmoid<T: Float>(level: Level, x: T) -> T {
    let small = exp(level, -x.abs());
    (if x < T::ZERO { small } else { T::ONE }) / (T::ONE + small)
}
