//! The natural logarithm.

use std::f64::consts::FRAC_1_SQRT_2;

use num_traits::{One, WrappingAdd, WrappingSub};

use super::{Float, polynomial};
use crate::simd::Level;

/// A minimax fit of `(ln(1 + m) - m) / m²` for `1 + m` between √½ and √2.
const SINGLE_SERIES: [f64; 8] = [
    0.087_348_364,
    -0.143_075_18,
    0.149_179_74,
    -0.165_705_08,
    0.199_620_72,
    -0.250_017_55,
    0.333_339_5,
    -0.499_999_9,
];

/// The Taylor series of `(2 atanh(s) - 2 s) / s³`, in `s²`.
const DOUBLE_SERIES: [f64; 10] = {
    let (mut series, mut i) = ([0.0; 10], 0);
    while i < 10 {
        series[9 - i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    series
};

#[inline(always)]
pub fn log<T: Float>(level: Level, x: T) -> T {
    let subnormal = x < T::min_positive_value();
    let normal = if subnormal { x * T::of((1u64 << 60) as f64) } else { x };
    // After this shift the exponent steps up at √2, not at 2.
    let (low, one) = (T::of(FRAC_1_SQRT_2).bits(), T::ONE.bits());
    let shifted = normal.bits().wrapping_add(&(one - low));
    let fraction = shifted & (T::Bits::one() << T::FRACTION).wrapping_sub(&T::Bits::one());
    let m = T::with_bits(fraction + low) - T::ONE;
    let as_float = |bits: T::Bits| T::with_bits(T::rounder().bits() | bits >> T::FRACTION);
    let k = as_float(shifted) - as_float(one) - if subnormal { T::of(60.0) } else { T::ZERO };

    let correction = if T::SINGLE {
        m * m * polynomial(level, m, SINGLE_SERIES)
    } else {
        let s = m / (m + T::of(2.0));
        s * level.mul_add(s * s, polynomial(level, s * s, DOUBLE_SERIES), -m)
    };
    let small = level.mul_add(k, T::of(T::LN_2[1]), correction) + m;
    let result = level.mul_add(k, T::of(T::LN_2[0]), small);
    let result = if x < T::infinity() { result } else { x };
    let outside = if x == T::ZERO { T::neg_infinity() } else { T::nan() };
    if x <= T::ZERO { outside } else { result }
}

#[inline(always)]
pub fn log1p<T: Float>(level: Level, x: T) -> T {
    let sum = T::ONE + x;
    // What the sum rounded away, to first order.
    let lost = (x - (sum - T::ONE)) / sum;
    let result = log(level, sum) + if lost.is_nan() { T::ZERO } else { lost };
    if x == T::ZERO { x } else { result }
}
