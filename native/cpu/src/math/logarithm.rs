//! The natural logarithm.

use std::f64::consts::FRAC_1_SQRT_2;
use std::hint::select_unpredictable;

use num_traits::{One, WrappingAdd, WrappingSub};

use super::doubled::Doubled;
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
const DOUBLE_SERIES: [f64; 10] = atanh_series(3);
/// What follows its first term, and is divided by `s²` again.
const DOUBLED_SERIES: [f64; 11] = atanh_series(5);
const TWO_THIRDS: Doubled = Doubled(2.0 / 3.0, f64::EPSILON / 6.0);

const fn atanh_series<const N: usize>(first_power: usize) -> [f64; N] {
    let (mut series, mut i) = ([0.0; N], 0);
    while i < N {
        series[N - 1 - i] = 2.0 / (2 * i + first_power) as f64;
        i += 1;
    }
    series
}

/// `k` and `m` such that a positive, normal `x` is `2^k (1 + m)`, with `1 + m` between √½ and √2.
#[inline(always)]
fn split<T: Float>(x: T) -> (T, T) {
    // After this shift the exponent steps up at √2, not at 2.
    let (low, one) = (T::of(FRAC_1_SQRT_2).bits(), T::ONE.bits());
    let shifted = x.bits().wrapping_add(&(one - low));
    let fraction = shifted & (T::Bits::one() << T::FRACTION).wrapping_sub(&T::Bits::one());
    let as_float = |bits: T::Bits| T::with_bits(T::rounder().bits() | bits >> T::FRACTION);
    (as_float(shifted) - as_float(one), T::with_bits(fraction + low) - T::ONE)
}

#[inline(always)]
pub fn log<T: Float>(level: Level, x: T) -> T {
    let subnormal = x < T::min_positive_value();
    // Branches here keep the compiler from vectorising powers.
    let (k, m) = split(select_unpredictable(subnormal, x * T::of((1u64 << 60) as f64), x));
    let k = k - select_unpredictable(subnormal, T::of(60.0), T::ZERO);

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

/// Of a positive, normal number, to about 63 bits.
#[inline(always)]
pub(super) fn doubled_log(level: Level, x: f64) -> Doubled {
    let (k, m) = split(x);
    let Doubled(divisor, lacking) = Doubled::from(2.0) + m.into();
    let reciprocal = divisor.recip();
    let rough = m * reciprocal;
    let s = Doubled(rough, rough.mul_add(-lacking, rough.mul_add(-divisor, m)) * reciprocal);
    let square = s * s;
    let series = TWO_THIRDS + square * polynomial(level, square.0, DOUBLED_SERIES).into();
    let of_rest = Doubled(2.0 * s.0, 2.0 * s.1) + s * square * series;
    Doubled::from(k * f64::LN_2[0]) + of_rest + (k * f64::LN_2[1]).into()
}

#[inline(always)]
pub fn log1p<T: Float>(level: Level, x: T) -> T {
    let sum = T::ONE + x;
    // What the sum rounded away, to first order.
    let lost = (x - (sum - T::ONE)) / sum;
    let result = log(level, sum) + if lost.is_nan() { T::ZERO } else { lost };
    if x == T::ZERO { x } else { result }
}
