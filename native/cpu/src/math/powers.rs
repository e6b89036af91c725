//! Powers and remainders. Those of f32 are worked out in f64, so exact results come out exactly.

use super::{Float, exp, log};
use crate::simd::Level;

#[inline(always)]
pub fn single_pow(level: Level, x: f32, y: f32) -> f32 {
    let exponent = f64::from(y) * log(level, f64::from(x.abs()));
    let size = exp(level, exponent.at_most(100.0)) as f32;
    let is_whole = y.trunc() == y;
    let is_odd = is_whole & ((0.5 * y).trunc() != 0.5 * y);
    let size = if (y == 0.0) | (x.abs() == 1.0) & !y.is_nan() | (x == 1.0) { 1.0 } else { size };
    let signed = if is_odd { size.copysign(x) } else { size };
    if (x < 0.0) & x.is_finite() & !is_whole { f32::NAN } else { signed }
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
