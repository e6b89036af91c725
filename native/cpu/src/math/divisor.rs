//! Division by one number, ahead of a function that levels off or overflows, such as GELU's `erf`.
//!
//! With AVX2 the function would wait for the divider. So the first half of a block is divided by a
//! product and one correction, as in [`Lanes::divided_by`], while the divider does the second.

use std::ops::Range;

use pulp::Simd;

use super::{Lanes, Singles};
use crate::simd::Level;

/// From 2 on, a quotient could lie midway between two subnormal numbers, and round the wrong way.
/// The lower bound keeps the steps clear of overflow.
const DIVISORS: Range<f32> = 1e-9..2.0;
/// Keeps the remainders of tiny numbers from underflowing.
const SCALE: f32 = (1u64 << 60) as f32;

pub struct Divisor {
    value: f32,
    reciprocal: f32,
    scaled: f32,
    correction: f32,
}

impl Divisor {
    pub fn new(level: Level, value: f32) -> Option<Self> {
        (level == Level::Avx2 && DIVISORS.contains(&value)).then(|| {
            let reciprocal = value.recip();
            Self { value, reciprocal, scaled: value * SCALE, correction: -reciprocal / SCALE }
        })
    }

    /// The same bits as a division, except that a quotient above 2^60 may come out as another such.
    #[inline(always)]
    pub fn divide<S: Simd, const N: usize>(&self, x: Lanes<S, N>) -> Lanes<S, N> {
        if N != 8 {
            return x / x.all(self.value);
        }
        x.by_halves(
            #[inline(always)]
            |x| {
                let rough = x * x.all(self.reciprocal);
                let excess = rough.mul_add(x.all(self.scaled), x * x.all(-SCALE));
                // An infinity has an excess of NaN, and x86's maximum then gives the number.
                x.all(f32::MIN).at_least(excess).mul_add(x.all(self.correction), rough)
            },
            #[inline(always)]
            |x| x / x.all(self.value),
        )
    }
}
