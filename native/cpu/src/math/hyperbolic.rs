//! The hyperbolic functions but `tanh`, and their inverses.

use std::f64::consts::LN_2;

use super::{Float, expm1, log1p};
use crate::simd::Level;

/// Whether the exponential overflows, or soon will, though [`sinh`] and [`cosh`] may not.
#[inline(always)]
pub fn is_far_exponent<T: Float>(x: T) -> bool {
    x.abs() > T::either(88.0, 709.0)
}

#[inline(always)]
pub fn sinh<T: Float>(level: Level, x: T) -> T {
    let m = expm1(level, x.abs());
    (T::of(0.5) * (m + m / (m + T::ONE))).copysign(x)
}

#[inline(always)]
pub fn cosh<T: Float>(level: Level, x: T) -> T {
    let power = expm1(level, x.abs()) + T::ONE;
    T::of(0.5) * (power + T::ONE / power)
}

/// `log1p(near)`, or `log(2 x)` where that is as good and `near` may have overflowed.
#[inline(always)]
fn inverse<T: Float>(level: Level, x: T, near: T) -> T {
    let is_far = x > T::of(1e9);
    log1p(level, if is_far { x - T::ONE } else { near })
        + if is_far { T::of(LN_2) } else { T::ZERO }
}

#[inline(always)]
pub fn asinh<T: Float>(level: Level, x: T) -> T {
    let (size, square) = (x.abs(), x * x);
    inverse(level, size, size + square / (T::ONE + (T::ONE + square).sqrt())).copysign(x)
}

#[inline(always)]
pub fn acosh<T: Float>(level: Level, x: T) -> T {
    let excess = x - T::ONE;
    let result = inverse(level, x, excess + level.mul_add(excess, excess, excess + excess).sqrt());
    if x < T::ONE { T::nan() } else { result }
}

#[inline(always)]
pub fn atanh<T: Float>(level: Level, x: T) -> T {
    let size = x.abs();
    (T::of(0.5) * log1p(level, (size + size) / (T::ONE - size))).copysign(x)
}
