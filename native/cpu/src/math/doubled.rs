//! Numbers as a sum of two f64, for the logarithm of a power: the exponential magnifies its error.
//! They need fused products and sums to be quick.

use std::ops::{Add, Mul};

/// The rounded number, and about what it lacks.
#[derive(Clone, Copy)]
pub struct Doubled(pub f64, pub f64);

impl From<f64> for Doubled {
    #[inline(always)]
    fn from(x: f64) -> Self {
        Self(x, -0.0)
    }
}

/// The left must be zero, or have no lower an exponent than the right.
impl Add for Doubled {
    type Output = Self;

    #[inline(always)]
    fn add(self, smaller: Self) -> Self {
        let sum = self.0 + smaller.0;
        Self(sum, (self.0 - sum + smaller.0) + (self.1 + smaller.1))
    }
}

impl Mul for Doubled {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = self.0 * other.0;
        let lost = self.0.mul_add(other.0, -product);
        Self(product, self.0.mul_add(other.1, self.1.mul_add(other.0, lost)))
    }
}
