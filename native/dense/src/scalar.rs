//! The arithmetic that the routines need of an element type.

use num_complex::{Complex, Complex64};

pub trait Scalar: faer::traits::ComplexField + num_traits::NumAssign + Copy + 'static {
    const EPSILON: f64;
    const SMALLEST_NORMAL: f64;
    /// Whether it is real, and f64 has precision to spare for it.
    const IS_NARROW_REAL: bool = Self::IS_REAL && Self::EPSILON > f64::EPSILON;

    fn to_complex(self) -> Complex64;
    /// Real types drop the imaginary part.
    fn from_complex(value: Complex64) -> Self;
    fn magnitude(self) -> f64;
    /// Within a factor of √2 of the magnitude, but cheaper, and finite for any finite value.
    fn largest_part(self) -> f64;
    fn times(self, factor: f64) -> Self;
    /// Division that overflows only if the quotient does.
    fn over(self, divisor: Self) -> Self;
    fn finite(self) -> bool;

    fn from_real(value: f64) -> Self {
        Self::from_complex(value.into())
    }

    fn nan() -> Self {
        Self::from_complex(Complex::new(f64::NAN, f64::NAN))
    }

    fn cast<U: Scalar>(self) -> U {
        U::from_complex(self.to_complex())
    }

    fn conjugated(self) -> Self {
        Self::from_complex(self.to_complex().conj())
    }

    /// The factor of magnitude 1 that makes this value real and not negative.
    fn inverse_phase(self) -> Self {
        if self.is_zero() {
            return Self::one();
        }
        Self::from_complex(self.to_complex().conj() / self.magnitude())
    }
}

macro_rules! impl_scalars {
    ($real:ty) => {
        impl Scalar for $real {
            const EPSILON: f64 = <$real>::EPSILON as f64;
            const SMALLEST_NORMAL: f64 = <$real>::MIN_POSITIVE as f64;

            fn to_complex(self) -> Complex64 {
                f64::from(self).into()
            }
            fn from_complex(value: Complex64) -> Self {
                value.re as $real
            }
            fn magnitude(self) -> f64 {
                self.abs().into()
            }
            fn largest_part(self) -> f64 {
                self.magnitude()
            }
            fn times(self, factor: f64) -> Self {
                (f64::from(self) * factor) as $real
            }
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
            fn finite(self) -> bool {
                self.is_finite()
            }
        }

        impl Scalar for Complex<$real> {
            const EPSILON: f64 = <$real as Scalar>::EPSILON;
            const SMALLEST_NORMAL: f64 = <$real as Scalar>::SMALLEST_NORMAL;

            fn to_complex(self) -> Complex64 {
                Complex::new(self.re.into(), self.im.into())
            }
            fn from_complex(value: Complex64) -> Self {
                Complex::new(value.re as $real, value.im as $real)
            }
            fn magnitude(self) -> f64 {
                self.to_complex().norm()
            }
            fn largest_part(self) -> f64 {
                self.re.abs().max(self.im.abs()).into()
            }
            fn times(self, factor: f64) -> Self {
                Self::from_complex(self.to_complex() * factor)
            }
            fn over(self, divisor: Self) -> Self {
                let scale = crate::scaling::unit_scale(divisor.largest_part());
                self.times(scale) / divisor.times(scale)
            }
            fn finite(self) -> bool {
                self.is_finite()
            }
        }
    };
}

impl_scalars!(f32);
impl_scalars!(f64);
