//! What the formulas of f32 are written in, so that each serves both vectors and machine code.

use std::ops::{Add, Div, Mul, Sub};

pub const SIGN: u32 = 1 << 31;

pub trait Singles:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// `x` in every lane.
    fn constant(self, x: f32) -> Self;

    /// As [`crate::simd::Level::mul_add`].
    fn mul_add(self, by: Self, plus: Self) -> Self;

    /// NaN stays.
    fn at_most(self, limit: Self) -> Self;

    /// NaN stays.
    fn at_least(self, limit: Self) -> Self;

    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;

    fn abs(self) -> Self;

    /// Negative where it already is or `other` is.
    fn with_sign_of(self, other: Self) -> Self;

    /// Moves the lowest bits to the place of the exponent.
    fn as_exponent(self) -> Self;

    fn looks_up_quickly(self) -> bool;

    /// The entries that the lowest four bits number.
    fn looked_up(self, table: &'static [f32; 16]) -> Self;

    /// One step of Horner's rule, with `self` as the sum so far.
    fn horner(self, x: Self, coefficient: f64) -> Self {
        self.mul_add(x, self.constant(coefficient as f32))
    }

    /// Coefficients go from the highest degree down.
    #[inline(always)]
    fn polynomial<const TERMS: usize>(self, coefficients: [f64; TERMS]) -> Self {
        let mut sum = self.constant(coefficients[0] as f32);
        for &coefficient in &coefficients[1..] {
            sum = sum.horner(self, coefficient);
        }
        sum
    }
}
