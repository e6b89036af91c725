//! One name, for f32 and f64, for each instruction that `pulp` names after the type.

use pulp::Simd;

use crate::element::Real;
use crate::simd::Level;

type Of<T, S> = <T as Vectored>::Vector<S>;

pub trait Vectored: Real {
    type Vector<S: Simd>: bytemuck::Pod;

    fn splat<S: Simd>(self, simd: S) -> Of<Self, S>;
    fn add<S: Simd>(simd: S, a: Of<Self, S>, b: Of<Self, S>) -> Of<Self, S>;
    fn sub<S: Simd>(simd: S, a: Of<Self, S>, b: Of<Self, S>) -> Of<Self, S>;
    fn mul<S: Simd>(simd: S, a: Of<Self, S>, b: Of<Self, S>) -> Of<Self, S>;
    fn div<S: Simd>(simd: S, a: Of<Self, S>, b: Of<Self, S>) -> Of<Self, S>;
    fn magnitudes<S: Simd>(simd: S, a: Of<Self, S>) -> Of<Self, S>;
    /// As [`Level::mul_add`].
    fn product_plus<S: Simd>(simd: S, level: Level, vectors: [Of<Self, S>; 3]) -> Of<Self, S>;
    /// What these two make of a NaN depends on the processor.
    fn min<S: Simd>(simd: S, a: Of<Self, S>, b: Of<Self, S>) -> Of<Self, S>;
    fn max<S: Simd>(simd: S, a: Of<Self, S>, b: Of<Self, S>) -> Of<Self, S>;
    /// The third where the first is less than the second, and else the fourth.
    fn if_less<S: Simd>(simd: S, vectors: [Of<Self, S>; 4]) -> Of<Self, S>;
    /// `then`, but `x` where that is NaN.
    fn unless_nan<S: Simd>(simd: S, x: Of<Self, S>, then: Of<Self, S>) -> Of<Self, S>;
}

macro_rules! vectored {
    ($type:ty, $vector:ident, [$splat:ident, $less:ident, $equal:ident, $select:ident, $abs:ident, $fused:ident], $($name:ident $instruction:ident),+) => {
        impl Vectored for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn magnitudes<S: Simd>(simd: S, a: S::$vector) -> S::$vector {
                simd.$abs(a)
            }

            #[inline(always)]
            fn product_plus<S: Simd>(simd: S, level: Level, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                if level == Level::Portable {
                    return <Self as Vectored>::add(simd, <Self as Vectored>::mul(simd, a, b), c);
                }
                simd.$fused(a, b, c)
            }

            #[inline(always)]
            fn if_less<S: Simd>(simd: S, [a, b, then, otherwise]: [S::$vector; 4]) -> S::$vector {
                simd.$select(simd.$less(a, b), then, otherwise)
            }

            #[inline(always)]
            fn unless_nan<S: Simd>(simd: S, x: S::$vector, then: S::$vector) -> S::$vector {
                simd.$select(simd.$equal(x, x), then, x)
            }

            $(
                #[inline(always)]
                fn $name<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                    simd.$instruction(a, b)
                }
            )+
        }
    };
}

vectored!(
    f32, f32s, [splat_f32s, less_than_f32s, equal_f32s, select_f32s, abs_f32s, mul_add_f32s],
    add add_f32s, sub sub_f32s, mul mul_f32s, div div_f32s, min min_f32s, max max_f32s
);
vectored!(
    f64, f64s, [splat_f64s, less_than_f64s, equal_f64s, select_f64s, abs_f64s, mul_add_f64s],
    add add_f64s, sub sub_f64s, mul mul_f64s, div div_f64s, min min_f64s, max max_f64s
);
