//! Functions of numbers and of [`Lanes`]. Those that take a [`Level`] have no branches, so loops
//! over them vectorise.

mod angles;
mod complex;
mod divisor;
mod doubled;
mod erf_table;
mod error_function;
mod exponential;
mod hyperbolic;
mod inverse_erf;
mod lanes;
mod logarithm;
mod periodic;
mod powers;
mod saturating;
mod singles;
mod vectored;

pub use angles::{acos, asin, atan2};
pub use complex::*;
pub use divisor::Divisor;
pub use error_function::{erf, erfc, single_erfc};
pub use exponential::{
    LARGEST_EXPONENT, exp, expm1, near_single_exp, sigmoid, single_exp, single_sigmoid, tanh,
};
pub use hyperbolic::*;
pub use inverse_erf::{far_erf_inv, is_far_probability, near_erf_inv, rough_erf_inv};
pub use lanes::Lanes;
pub use logarithm::{log, log1p};
use num_traits::{PrimInt, WrappingAdd, WrappingSub};
pub use periodic::{cos, is_far_angle, sin, tan};
pub use powers::*;
pub use saturating::{single_erf, single_tanh};
pub use singles::{SIGN, Singles};
pub use vectored::Vectored;

use crate::element::Lane;
use crate::simd::Level;

pub trait Float: Lane + num_traits::Float + Into<f64> {
    type Bits: PrimInt + WrappingAdd + WrappingSub;
    /// Stored bits of the fraction.
    const FRACTION: usize;
    const SINGLE: bool = size_of::<Self>() == 4;
    /// ln 2 as a part whose products with exponents are exact, and the rest.
    const LN_2: [f64; 2];

    fn of(x: f64) -> Self;
    fn bits(self) -> Self::Bits;
    fn with_bits(bits: Self::Bits) -> Self;

    /// # Safety
    /// The value is within the range of an s32.
    unsafe fn truncate(self) -> i32;

    /// `single` for f32, and `double` for f64.
    #[inline(always)]
    fn either(single: f64, double: f64) -> Self {
        Self::of(if Self::SINGLE { single } else { double })
    }

    /// Adding this rounds to an integer, and leaves it in the low bits.
    #[inline(always)]
    fn rounder() -> Self {
        Self::of((3u64 << (Self::FRACTION - 1)) as f64)
    }

    /// NaN stays.
    #[inline(always)]
    fn at_most(self, limit: Self) -> Self {
        if self > limit { limit } else { self }
    }
}

macro_rules! floats {
    ($($type:ty, $bits:ty, $ln_2:expr;)+) => {$(
        impl Float for $type {
            type Bits = $bits;
            const FRACTION: usize = <$type>::MANTISSA_DIGITS as usize - 1;
            const LN_2: [f64; 2] = $ln_2;
            #[inline(always)]
            fn of(x: f64) -> Self { x as Self }
            #[inline(always)]
            fn bits(self) -> $bits { self.to_bits() }
            #[inline(always)]
            fn with_bits(bits: $bits) -> Self { Self::from_bits(bits) }
            #[inline(always)]
            unsafe fn truncate(self) -> i32 {
                // SAFETY: passed on from the caller.
                unsafe { self.to_int_unchecked() }
            }
        }
    )+};
}

floats! {
    f32, u32, [0.693_359_375, -2.121_944_400_546_905_8e-4];
    f64, u64, [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
}

/// Coefficients go from the highest degree down. Odd and even ones are summed side by side.
#[inline(always)]
fn polynomial<T: Float, const N: usize>(level: Level, x: T, coefficients: [f64; N]) -> T {
    let mut sums = [T::of(coefficients[0]), T::of(coefficients[1])];
    for i in 2..N {
        sums[i % 2] = level.mul_add(sums[i % 2], x * x, T::of(coefficients[i]));
    }
    level.mul_add(sums[N % 2], x, sums[(N - 1) % 2])
}

/// The [`polynomial`] that is meant for `T`.
#[inline(always)]
fn series<T: Float, const S: usize, const D: usize>(
    level: Level,
    x: T,
    single: [f64; S],
    double: [f64; D],
) -> T {
    if T::SINGLE { polynomial(level, x, single) } else { polynomial(level, x, double) }
}
