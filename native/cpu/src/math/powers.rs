//! Powers and remainders. They are worked out with spare digits, so exact results come out exactly.

use super::exponential::doubled_exp;
use super::logarithm::doubled_log;
use super::{Float, exp, log};
use crate::simd::Level;

#[inline(always)]
pub fn single_pow(level: Level, x: f32, y: f32) -> f32 {
    let exponent = f64::from(y) * log(level, f64::from(x.abs()));
    signed_power(x, y, exp(level, exponent.at_most(100.0)) as f32)
}

/// Also gives NaN, for the caller to mend, where the base or the result is near or beyond the ends of the range.
#[inline(always)]
pub fn near_pow(level: Level, x: f64, y: f64) -> f64 {
    let exponent = doubled_log(level, x.abs()) * y.into();
    let is_near = (x.abs() >= f64::MIN_POSITIVE) & x.is_finite() & (exponent.0.abs() < 700.0);
    let far = if (x == 0.0) & (y > 0.0) { 0.0 } else { f64::NAN };
    let near = doubled_exp(level, exponent);
    signed_power(x, y, if is_near { near } else { far })
}

/// `x` to the `y`, from the exponential of its logarithm.
#[inline(always)]
fn signed_power<T: Float>(x: T, y: T, size: T) -> T {
    let (is_whole, half) = (y.trunc() == y, T::of(0.5) * y);
    let is_odd = is_whole & (half.trunc() != half);
    let is_one = (y == T::ZERO) | (x.abs() == T::ONE) & !y.is_nan() | (x == T::ONE);
    let size = if is_one { T::ONE } else { size };
    let signed = if is_odd { size.copysign(x) } else { size };
    if (x < T::ZERO) & x.is_finite() & !is_whole { T::nan() } else { signed }
}

#[inline(always)]
pub fn single_cbrt(level: Level, x: f32) -> f32 {
    (exp(level, (log(level, f64::from(x.abs())) * (1.0 / 3.0)).at_most(100.0)) as f32).copysign(x)
}

/// NaN also where the quotient is too large to be exact, or the divisor infinite.
#[inline(always)]
pub fn near_single_remainder(a: f32, b: f32) -> f32 {
    let (a, b) = (f64::from(a), f64::from(b));
    let quotient = (a / b).trunc();
    (if quotient.abs() < f64::from(1 << 26) { (a - quotient * b).copysign(a) } else { f64::NAN })
        as f32
}

/// The same in f64. A quotient that was rounded up to a whole number is one too large.
#[inline(always)]
pub fn near_remainder(a: f64, b: f64) -> f64 {
    let quotient = (a / b).abs().trunc();
    let rest = quotient.mul_add(-b.abs(), a.abs());
    let rest = if rest < 0.0 { rest + b.abs() } else { rest };
    if quotient < 2f64.powi(52) { rest.copysign(a) } else { f64::NAN }
}
