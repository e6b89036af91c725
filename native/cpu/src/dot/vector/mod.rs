//! Vectors of f32 for each SIMD level, and the element types that load into them.

use tenrec_core::narrow::{from_bf16, from_f16};

use crate::simd::Level;

/// Evaluates `$body` with `$V` standing for the selected level's vector.
macro_rules! by_vector {
    ($V:ident => $body:expr) => {
        match $crate::simd::level() {
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx512 => {
                type $V = std::arch::x86_64::__m512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx2 => {
                type $V = std::arch::x86_64::__m256;
                $body
            }
            _ => {
                type $V = [f32; 4];
                $body
            }
        }
    };
}

/// Evaluates `$body` with `$E` standing for the [`Element`] of a type.
macro_rules! by_element {
    ($dtype:expr, $E:ident => $body:expr) => {
        $crate::element::by_type!($dtype, $E => $body, {
            tenrec_core::DType::F32 => f32,
            tenrec_core::DType::F16 => half::f16,
            tenrec_core::DType::BF16 => half::bf16
        })
    };
}

pub(super) use {by_element, by_vector};

/// # Safety
/// Every method needs a processor with the vector's level, and its pointers `LANES` valid elements.
pub trait Vector: Copy {
    const LEVEL: Level;
    const LANES: usize = size_of::<Self>() / 4;
    /// How many vectors wide six rows of sums can be and stay in registers.
    const WIDEST: usize;

    /// Runs `body`, which must be `#[inline(always)]`, compiled for the level.
    unsafe fn enable(body: impl FnOnce(Level));
    unsafe fn splat(x: f32) -> Self;
    unsafe fn load_f16(from: *const u16) -> Self;
    unsafe fn load_bf16(from: *const u16) -> Self;
    unsafe fn mul_add(self, by: Self, plus: Self) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// The sum of each vector's lanes.
    unsafe fn sums(vectors: [Self; 4]) -> [f32; 4];

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: passed on from the caller.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

pub trait Element: bytemuck::Pod {
    fn single(self) -> f32;

    /// # Safety
    /// As for a [`Vector`]'s methods.
    unsafe fn load<V: Vector>(from: *const Self) -> V;
}

macro_rules! elements {
    ($($type:ty, |$x:ident| $single:expr, |$from:ident| $load:expr;)+) => {$(
        impl Element for $type {
            #[inline(always)]
            fn single(self) -> f32 { let $x = self; $single }
            #[inline(always)]
            unsafe fn load<V: Vector>($from: *const Self) -> V {
                // SAFETY: passed on from the caller.
                unsafe { $load }
            }
        }
    )+};
}

elements! {
    f32, |x| x, |from| from.cast::<V>().read_unaligned();
    half::f16, |x| from_f16(x.to_bits()), |from| V::load_f16(from.cast());
    half::bf16, |x| from_bf16(x.to_bits()), |from| V::load_bf16(from.cast());
}

macro_rules! vector {
    ($type:ty, $level:expr, $widest:expr, { $(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)+ }) => {
        impl Vector for $type {
            const LEVEL: Level = $level;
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

vector!([f32; 4], if ARM { Level::Neon } else { Level::Portable }, if ARM { 4 } else { 2 }, {
    fn enable(body: impl FnOnce(Level)) {
        body(Self::LEVEL)
    }
    fn splat(x: f32) -> Self {
        [x; 4]
    }
    fn load_f16(from: *const u16) -> Self {
        from.cast::<[u16; 4]>().read().map(from_f16)
    }
    fn load_bf16(from: *const u16) -> Self {
        from.cast::<[u16; 4]>().read().map(from_bf16)
    }
    fn mul_add(self, by: Self, plus: Self) -> Self {
        std::array::from_fn(|i| Self::LEVEL.mul_add(self[i], by[i], plus[i]))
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
    fn sums(vectors: [Self; 4]) -> [f32; 4] {
        vectors.map(|[a, b, c, d]| (a + b) + (c + d))
    }
});

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Level, Vector};
    use crate::simd::{with_avx2, with_avx512};

    vector!(__m256, Level::Avx2, 2, {
        fn enable(body: impl FnOnce(Level)) {
            with_avx2(body)
        }
        fn splat(x: f32) -> Self {
            _mm256_set1_ps(x)
        }
        fn load_f16(from: *const u16) -> Self {
            _mm256_cvtph_ps(_mm_loadu_si128(from.cast()))
        }
        fn load_bf16(from: *const u16) -> Self {
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(
                from.cast(),
            ))))
        }
        fn mul_add(self, by: Self, plus: Self) -> Self {
            _mm256_fmadd_ps(self, by, plus)
        }
        fn add(self, other: Self) -> Self {
            _mm256_add_ps(self, other)
        }
        fn sub(self, other: Self) -> Self {
            _mm256_sub_ps(self, other)
        }
        fn mul(self, other: Self) -> Self {
            _mm256_mul_ps(self, other)
        }
        fn sums(vectors: [Self; 4]) -> [f32; 4] {
            let [a, b, c, d] = vectors;
            let halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
            bytemuck::cast(_mm_add_ps(
                _mm256_castps256_ps128(halves),
                _mm256_extractf128_ps::<1>(halves),
            ))
        }
    });

    vector!(__m512, Level::Avx512, 4, {
        fn enable(body: impl FnOnce(Level)) {
            with_avx512(body)
        }
        fn splat(x: f32) -> Self {
            _mm512_set1_ps(x)
        }
        fn load_f16(from: *const u16) -> Self {
            _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))
        }
        fn load_bf16(from: *const u16) -> Self {
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(
                from.cast(),
            ))))
        }
        fn mul_add(self, by: Self, plus: Self) -> Self {
            _mm512_fmadd_ps(self, by, plus)
        }
        fn add(self, other: Self) -> Self {
            _mm512_add_ps(self, other)
        }
        fn sub(self, other: Self) -> Self {
            _mm512_sub_ps(self, other)
        }
        fn mul(self, other: Self) -> Self {
            _mm512_mul_ps(self, other)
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
    });
}
