//! The exponential, and functions made from it.

use std::f64::consts::LOG2_E;

use num_traits::WrappingAdd;
use pulp::Simd;

use super::doubled::Doubled;
use super::{Float, Lanes, Singles, polynomial, series};
use crate::simd::Level;

/// A minimax fit of `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const SINGLE_SERIES: [f64; 5] =
    [0.001_388_251, 0.008_366_58, 0.041_667_2, 0.166_665_43, 0.499_999_97];

/// The Taylor series of the same.
const DOUBLE_SERIES: [f64; 12] = taylor_series(2);
/// What follows its first term, and is divided by `r` again.
const DOUBLED_SERIES: [f64; 13] = taylor_series(3);

const fn taylor_series<const N: usize>(first_power: usize) -> [f64; N] {
    let (mut series, mut factorial, mut n) = ([0.0; N], 1.0, 2);
    while n < first_power + N {
        factorial *= n as f64;
        if n >= first_power {
            series[N - 1 - (n - first_power)] = 1.0 / factorial;
        }
        n += 1;
    }
    series
}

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
    let series = series(level, r, SINGLE_SERIES, DOUBLE_SERIES);
    (shifted.bits(), level.mul_add(r * r, series, r))
}

/// `base` with `exponent`, already in place, added to its own.
#[inline(always)]
fn raised<T: Float>(base: f64, exponent: T::Bits) -> T {
    T::with_bits(T::of(base).bits().wrapping_add(&exponent))
}

/// The largest argument of [`exp`].
pub const LARGEST_EXPONENT: f64 = 672.0;

/// The power of two is taken too large and the series as much too small, so that one product
/// rounds subnormal results. The lowest power is zero, as underflowing is slow on some processors.
#[inline(always)]
pub fn exp(level: Level, x: f64) -> f64 {
    let (lowest, rounder, shrink) = (-745.9, f64::rounder() + 1076.0, f64::EPSILON / 2.0);
    let x = if x < lowest { lowest } else { x };
    let shifted = level.mul_add(x, LOG2_E, rounder);
    let r = remainder(level, x, shifted - rounder);
    let series = polynomial(level, r, DOUBLE_SERIES.map(|term| term * shrink));
    let series = level.mul_add(level.mul_add(series, r, shrink), r, shrink);
    series * f64::from_bits(shifted.to_bits() << f64::FRACTION)
}

/// For a normal result. It is nearly always the nearest one.
#[inline(always)]
pub(super) fn doubled_exp(level: Level, Doubled(x, lacking): Doubled) -> f64 {
    let shifted = x.mul_add(LOG2_E, f64::rounder());
    let (k, [high, low]) = (shifted - f64::rounder(), f64::LN_2);
    let r = Doubled::from(k.mul_add(-high, x)) + k.mul_add(-low, lacking).into();
    let series = Doubled::from(0.5) + r * polynomial(level, r.0, DOUBLED_SERIES).into();
    let Doubled(sum, rest) = Doubled::from(1.0) + r + r * r * series;
    (sum + rest) * raised::<f64>(1.0, shifted.to_bits() << f64::FRACTION)
}

/// As [`exp`], in f32, for arguments up to 71.
#[inline(always)]
pub fn near_single_exp<X: Singles>(x: X) -> X {
    const SHRINK: f64 = f32::EPSILON as f64 / 2.0;
    let [lowest, rounder, shrink] =
        [x.constant(-104.7), x.constant(f32::rounder() + 151.0), x.constant(SHRINK as f32)];
    let x = x.at_least(lowest);
    let shifted = x.mul_add(x.constant(LOG2_E as f32), rounder);
    let (k, [high, low]) = (shifted - rounder, f32::LN_2);
    let r = k.mul_add(x.constant(-low as f32), k.mul_add(x.constant(-high as f32), x));
    let series = r.polynomial(SINGLE_SERIES.map(|term| term * SHRINK));
    series.mul_add(r, shrink).mul_add(r, shrink) * shifted.as_exponent()
}

#[inline(always)]
pub fn single_exp<S: Simd, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    near_single_exp(x).mended(x, 71.0, f64::exp)
}

/// `factor exp(-x²)` for `|x|` up to 11, on a level that fuses products and sums.
#[inline(always)]
pub(super) fn times_exp_of_negated_square(level: Level, factor: f32, x: f32) -> f32 {
    let shifted = (x * x).mul_add(-LOG2_E as f32, f32::rounder());
    let (k, [high, low]) = (shifted - f32::rounder(), f32::LN_2);
    // The square is never rounded by itself, since the exponential would magnify that.
    let r = k.mul_add(-low as f32, x.mul_add(-x, k * -high as f32));
    let m = (r * r).mul_add(polynomial(level, r, SINGLE_SERIES), r);
    // The power of two is taken too large, so that the last product rounds subnormal results.
    let power: f32 = raised(2f64.powi(64), shifted.to_bits() << f32::FRACTION);
    factor.mul_add(m, factor) * power * 2f32.powi(-64)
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
pub fn tanh(level: Level, x: f64) -> f64 {
    let magnitude = x.abs().at_most(20.0);
    let (k, m) = split(level, magnitude + magnitude);
    let scale = raised::<f64>(1.0, k << f64::FRACTION);
    let expm1 = level.mul_add(m, scale, scale - 1.0);
    (expm1 / (expm1 + 2.0)).copysign(x)
}

#[inline(always)]
pub fn sigmoid(level: Level, x: f64) -> f64 {
    let small = exp(level, -x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub fn single_sigmoid<X: Singles>(x: X) -> X {
    let (small, one) = (near_single_exp(x.with_sign_of(x.constant(-1.0))), x.constant(1.0));
    x.if_less(x.constant(0.0), small, one) / (one + small)
}
