//! The exponential, and functions made from it.

use std::f64::consts::{LN_2, LOG2_E};

use num_traits::{One, WrappingAdd, WrappingSub};

use super::{Float, polynomial};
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

/// `k` in the low bits, and `m`, such that `exp(x) = 2^k (1 + m)`.
#[inline(always)]
fn split<T: Float, const EXACT: bool>(level: Level, x: T) -> (T::Bits, T) {
    let shifted = level.mul_add(x, T::of(LOG2_E), T::rounder());
    let k = shifted - T::rounder();
    let r = if EXACT {
        level.mul_add(k, T::of(-T::LN_2[1]), level.mul_add(k, T::of(-T::LN_2[0]), x))
    } else {
        level.mul_add(k, T::of(-LN_2), x)
    };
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

#[inline(always)]
pub fn exp<T: Float>(level: Level, x: T) -> T {
    // Underflowing is slow on some processors, so what would round to zero is not computed.
    let vanishes = x < T::either(-104.0, -746.0);
    let (k, m) =
        split::<T, true>(level, if vanishes { T::ZERO } else { x.at_most(T::either(89.0, 710.0)) });
    // 2^k alone may be out of range, so it is applied in two halves.
    let half = (k & !T::Bits::one()) << (T::FRACTION - 1);
    let (first, second) =
        (raised::<T>(1.0, half), raised::<T>(1.0, (k << T::FRACTION).wrapping_sub(&half)));
    let result = level.mul_add(m, first, first) * second;
    if vanishes { T::ZERO } else { result }
}

/// For `|x|` up to 80, and for callers that need less accuracy the larger it is.
#[inline(always)]
pub(super) fn moderate_expm1<T: Float>(level: Level, x: T) -> T {
    let (k, m) = split::<T, false>(level, x);
    let scale = raised::<T>(1.0, k << T::FRACTION);
    level.mul_add(m, scale, scale - T::ONE)
}

#[inline(always)]
pub fn expm1<T: Float>(level: Level, x: T) -> T {
    let lowest = T::of(-40.0);
    let (k, m) = split::<T, true>(
        level,
        if x < lowest { lowest } else { x.at_most(T::either(89.0, 710.0)) },
    );
    let half_scale = raised::<T>(0.5, k << T::FRACTION);
    let half = level.mul_add(m, half_scale, half_scale - T::of(0.5));
    if x.abs() < T::of(1e-30) { x } else { half + half }
}

#[inline(always)]
pub fn tanh<T: Float>(level: Level, x: T) -> T {
    let magnitude = x.abs().at_most(T::either(10.0, 20.0));
    let t = moderate_expm1(level, magnitude + magnitude);
    (t / (t + T::of(2.0))).copysign(x)
}

#[inline(always)]
pub fn sigmoid<T: Float>(level: Level, x: T) -> T {
    let small = exp(level, -x.abs());
    (if x < T::ZERO { small } else { T::ONE }) / (T::ONE + small)
}
