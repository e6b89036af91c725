//! Powers and remainders. They are worked out with spare digits, so exact results come out exactly.

use super::exponential::doubled_exp;
use super::logarithm::doubled_log;
use super::{Float, exp, log};
use crate::simd::Level;

/// `y` gives the exponent at each place. The work is split over two loops, since a processor
/// overlaps few rounds of one that is so long.
#[inline(always)]
pub fn single_pows(level: Level, powers: &mut [f32], bases: &[f32], y: impl Fn(usize) -> f32) {
    const PART: usize = 128;
    let mut logs = [0.0; PART];
    for (part, (powers, bases)) in powers.chunks_mut(PART).zip(bases.chunks(PART)).enumerate() {
        for (logarithm, x) in logs.iter_mut().zip(bases) {
            *logarithm = log(level, f64::from(x.abs()));
        }
        for (i, ((power, &x), logarithm)) in powers.iter_mut().zip(bases).zip(&logs).enumerate() {
            let y = y(part * PART + i);
            let exponent = f64::from(y) * logarithm;
            *power = signed_power(x, y, exp(level, exponent.at_most(100.0)) as f32);
        }
    }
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

/// Newton's steps for the reciprocal need no division. The last, for the root itself, needs a fused
/// multiply-add if cubes are to have exact roots.
#[inline(always)]
pub fn cbrt<T: Float>(level: Level, x: T) -> T {
    if level == Level::Portable {
        return T::of(f64::cbrt(x.into()));
    }
    let is_tiny = x.abs() < T::of(2f64.powi(-60));
    let size = x.abs() * if is_tiny { T::of(2f64.powi(60)) } else { T::ONE };
    // Bits grow nearly as the logarithm does, so this is within 4%.
    let mut inverse = T::with_bits(third::<T>(T::ONE) + T::of(0.97).bits() - third::<T>(size));
    for _ in 0..if T::SINGLE { 2 } else { 3 } {
        let error = level.mul_add(-(size * inverse), inverse * inverse, T::ONE);
        inverse = level.mul_add(inverse * T::of(1.0 / 3.0), error, inverse);
    }
    let near = size * inverse * inverse;
    let residue = level.mul_add(-(near * near), near, size);
    let root = level.mul_add(inverse * inverse * T::of(1.0 / 3.0), residue, near);
    let root = root * if is_tiny { T::of(2f64.powi(-20)) } else { T::ONE };
    if (size > T::ZERO) & (size < T::infinity()) { root.copysign(x) } else { x }
}

/// Nearly a third of the number's bits. Vectors cannot divide integers.
#[inline(always)]
fn third<T: Float>(x: T) -> T::Bits {
    [2, 4, 8, 16].into_iter().fold(x.bits() >> 2, |sum, shift| sum + (sum >> shift))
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
