//! The instructions behind each level's vectors.

use tenrec_core::narrow::{from_bf16, from_f16};

use super::Vector;
use crate::simd::Level;

macro_rules! vector {
    ($type:ty, $number:ty, $widest:expr, { $(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)+ }) => {
        impl Vector for $type {
            type Number = $number;
            const WIDEST: usize = $widest;
            $(
                #[inline(always)]
                #[allow(unused_unsafe, reason = "not every method needs it")]
                unsafe fn $name($($parameters)*) $(-> $result)? {
                    // SAFETY: passed on from the caller.
                    unsafe { $body }
                }
            )+
        }
    };
}

const ARM: bool = cfg!(target_arch = "aarch64");
const BASELINE: Level = if ARM { Level::Neon } else { Level::Portable };

macro_rules! plain_vector {
    ($number:ty, $widest:expr, { $($more:tt)* }) => {
        vector!([$number; 4], $number, $widest, {
            fn enable(body: impl FnOnce(Level)) {
                body(BASELINE)
            }
            fn splat(x: $number) -> Self {
                [x; 4]
            }
            fn mul_add(self, by: Self, plus: Self) -> Self {
                std::array::from_fn(|i| BASELINE.mul_add(self[i], by[i], plus[i]))
            }
            fn add(self, other: Self) -> Self {
                std::array::from_fn(|i| self[i] + other[i])
            }
            fn sub(self, other: Self) -> Self {
                std::array::from_fn(|i| self[i] - other[i])
            }
            fn mul(self, other: Self) -> Self {
                std::array::from_fn(|i| self[i] * other[i])
            }
            fn load_first(from: *const $number, lanes: usize) -> Self {
                std::array::from_fn(|i| if i < lanes { *from.add(i) } else { 0.0 })
            }
            fn store_first(self, to: *mut $number, lanes: usize) {
                if lanes == Self::LANES {
                    return self.store(to);
                }
                (0..lanes).for_each(|i| *to.add(i) = self[i])
            }
            fn sums(vectors: [Self; 4]) -> [$number; 4] {
                vectors.map(|[a, b, c, d]| (a + b) + (c + d))
            }
            $($more)*
        });
    };
}

plain_vector!(f64, 2, {});
plain_vector!(f32, if ARM { 4 } else { 2 }, {
    fn load_f16(from: *const u16) -> Self {
        from.cast::<[u16; 4]>().read().map(from_f16)
    }
    fn load_bf16(from: *const u16) -> Self {
        from.cast::<[u16; 4]>().read().map(from_bf16)
    }
});

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;

    use super::{Level, Vector};
    use crate::simd::{with_avx2, with_avx512};

    /// A mask of so many 32-bit words. Masked stores are slow on some processors with AVX2, so
    /// whole vectors do without.
    #[inline(always)]
    fn first_words(count: usize) -> __m256i {
        bytemuck::cast(std::array::from_fn::<i32, 8, _>(|i| -i32::from(i < count)))
    }

    macro_rules! x86_vector {
        (
            $type:ty, $number:ty, $widest:expr, $enable:ident,
            [$splat:ident, $mul_add:ident, $add:ident, $sub:ident, $mul:ident],
            { $($more:tt)* }
        ) => {
            vector!($type, $number, $widest, {
                fn enable(body: impl FnOnce(Level)) {
                    $enable(body)
                }
                fn splat(x: $number) -> Self {
                    $splat(x)
                }
                fn mul_add(self, by: Self, plus: Self) -> Self {
                    $mul_add(self, by, plus)
                }
                fn add(self, other: Self) -> Self {
                    $add(self, other)
                }
                fn sub(self, other: Self) -> Self {
                    $sub(self, other)
                }
                fn mul(self, other: Self) -> Self {
                    $mul(self, other)
                }
                $($more)*
            });
        };
    }

    x86_vector!(
        __m256,
        f32,
        2,
        with_avx2,
        [_mm256_set1_ps, _mm256_fmadd_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps],
        {
            fn load_first(from: *const f32, lanes: usize) -> Self {
                if lanes == Self::LANES {
                    Self::load(from)
                } else {
                    _mm256_maskload_ps(from, first_words(lanes))
                }
            }
            fn store_first(self, to: *mut f32, lanes: usize) {
                if lanes == Self::LANES {
                    self.store(to)
                } else {
                    _mm256_maskstore_ps(to, first_words(lanes), self)
                }
            }
            fn load_f16(from: *const u16) -> Self {
                _mm256_cvtph_ps(_mm_loadu_si128(from.cast()))
            }
            fn load_bf16(from: *const u16) -> Self {
                _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(
                    _mm_loadu_si128(from.cast()),
                )))
            }
            fn sums(vectors: [Self; 4]) -> [f32; 4] {
                let [a, b, c, d] = vectors;
                let halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
                bytemuck::cast(_mm_add_ps(
                    _mm256_castps256_ps128(halves),
                    _mm256_extractf128_ps::<1>(halves),
                ))
            }
        }
    );

    x86_vector!(
        __m512,
        f32,
        4,
        with_avx512,
        [_mm512_set1_ps, _mm512_fmadd_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps],
        {
            fn load_first(from: *const f32, lanes: usize) -> Self {
                _mm512_maskz_loadu_ps(((1u32 << lanes) - 1) as _, from)
            }
            fn store_first(self, to: *mut f32, lanes: usize) {
                _mm512_mask_storeu_ps(to, ((1u32 << lanes) - 1) as _, self)
            }
            fn load_f16(from: *const u16) -> Self {
                _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))
            }
            fn load_bf16(from: *const u16) -> Self {
                _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(
                    _mm256_loadu_si256(from.cast()),
                )))
            }
            fn sums(vectors: [Self; 4]) -> [f32; 4] {
                let mut halved = [_mm256_setzero_ps(); 4];
                for (half, vector) in halved.iter_mut().zip(vectors) {
                    *half = _mm256_add_ps(
                        _mm512_castps512_ps256(vector),
                        _mm512_extractf32x8_ps::<1>(vector),
                    );
                }
                __m256::sums(halved)
            }
        }
    );

    /// Sums in f32, or the twins of bf16 that are multiplied and added to them.
    #[derive(Clone, Copy)]
    pub struct Twins(__m512);

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,bmi1,bmi2")]
    fn with_twins(body: impl FnOnce(Level)) {
        body(Level::Avx512)
    }

    vector!(Twins, f32, 4, {
        fn enable(body: impl FnOnce(Level)) {
            with_twins(body)
        }
        fn splat(x: f32) -> Self {
            Self(Vector::splat(x))
        }
        fn mul_add(self, by: Self, plus: Self) -> Self {
            let twins = std::mem::transmute::<Self, __m512bh>;
            Self(_mm512_dpbf16_ps(plus.0, twins(by), twins(self)))
        }
        fn add(self, other: Self) -> Self {
            Self(self.0.add(other.0))
        }
        fn sub(self, other: Self) -> Self {
            Self(self.0.sub(other.0))
        }
        fn mul(self, other: Self) -> Self {
            Self(self.0.mul(other.0))
        }
        fn load_first(from: *const f32, lanes: usize) -> Self {
            Self(Vector::load_first(from, lanes))
        }
        fn store_first(self, to: *mut f32, lanes: usize) {
            self.0.store_first(to, lanes)
        }
        fn sums(vectors: [Self; 4]) -> [f32; 4] {
            Vector::sums(vectors.map(|vector| vector.0))
        }
    });

    x86_vector!(
        __m256d,
        f64,
        2,
        with_avx2,
        [_mm256_set1_pd, _mm256_fmadd_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd],
        {
            fn load_first(from: *const f64, lanes: usize) -> Self {
                if lanes == Self::LANES {
                    Self::load(from)
                } else {
                    _mm256_maskload_pd(from, first_words(2 * lanes))
                }
            }
            fn store_first(self, to: *mut f64, lanes: usize) {
                if lanes == Self::LANES {
                    self.store(to)
                } else {
                    _mm256_maskstore_pd(to, first_words(2 * lanes), self)
                }
            }
            fn sums(vectors: [Self; 4]) -> [f64; 4] {
                <[f64; 4]>::sums(bytemuck::cast(vectors))
            }
        }
    );

    x86_vector!(
        __m512d,
        f64,
        4,
        with_avx512,
        [_mm512_set1_pd, _mm512_fmadd_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd],
        {
            fn load_first(from: *const f64, lanes: usize) -> Self {
                _mm512_maskz_loadu_pd(((1u32 << lanes) - 1) as _, from)
            }
            fn store_first(self, to: *mut f64, lanes: usize) {
                _mm512_mask_storeu_pd(to, ((1u32 << lanes) - 1) as _, self)
            }
            fn sums(vectors: [Self; 4]) -> [f64; 4] {
                let mut halved = [_mm256_setzero_pd(); 4];
                for (half, vector) in halved.iter_mut().zip(vectors) {
                    *half = _mm256_add_pd(
                        _mm512_castpd512_pd256(vector),
                        _mm512_extractf64x4_pd::<1>(vector),
                    );
                }
                __m256d::sums(halved)
            }
        }
    );
}
