//! Vectors of f32 and f64 for each SIMD level, and the element types that load into them.

mod levels;

use std::ops::AddAssign;

#[cfg(target_arch = "x86_64")]
pub use levels::x86::Twins;
use tenrec_core::DType;
use tenrec_core::narrow::{from_bf16, from_f16};

use crate::simd::Level;

/// Evaluates `$body` with `$V` standing for the selected level's vector of `$T`.
macro_rules! by_vector {
    ($V:ident of $T:ty => $body:expr) => {
        match $crate::simd::level() {
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx512 => {
                type $V = <$T as $crate::dot::vector::Number>::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx2 => {
                type $V = <$T as $crate::dot::vector::Number>::Avx2;
                $body
            }
            _ => {
                type $V = [$T; 4];
                $body
            }
        }
    };
}

/// Evaluates `$body` with `$E` standing for the [`Element`] of a type, and `$V` for its vector.
macro_rules! by_element {
    ($dtype:expr, $E:ident => $body:expr) => {
        $crate::element::by_type!($dtype, $E => $body, {
            tenrec_core::DType::F32 => f32,
            tenrec_core::DType::F16 => half::f16,
            tenrec_core::DType::BF16 => half::bf16,
            tenrec_core::DType::F64 => f64
        })
    };
    ($dtype:expr, $E:ident, $V:ident => $body:expr) => {
        $crate::dot::vector::by_element!($dtype, $E => {
            $crate::dot::vector::by_vector!($V of <$E as $crate::dot::vector::Element>::Number => $body)
        })
    };
}

pub(crate) use {by_element, by_vector};

/// How many numbers the selected level's vectors hold for such elements, and a whole panel of them.
pub fn widths(dtype: DType) -> [usize; 2] {
    by_element!(dtype, E, V => [V::LANES, V::LANES * V::WIDEST])
}

/// What sums are kept in.
pub trait Number: Element<Number = Self> + num_traits::Float + AddAssign {
    #[cfg(target_arch = "x86_64")]
    type Avx2: Vector<Number = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx512: Vector<Number = Self>;
}

macro_rules! numbers {
    ($($type:ty, $avx2:ident, $avx512:ident;)+) => {$(
        impl Number for $type {
            #[cfg(target_arch = "x86_64")]
            type Avx2 = std::arch::x86_64::$avx2;
            #[cfg(target_arch = "x86_64")]
            type Avx512 = std::arch::x86_64::$avx512;
        }
    )+};
}

numbers! {
    f32, __m256, __m512;
    f64, __m256d, __m512d;
}

/// # Safety
/// Every method needs a processor with the vector's level, and its pointers `LANES` valid elements.
pub trait Vector: Copy {
    type Number: Number;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Number>();
    /// How many vectors wide six rows of sums can be and stay in registers.
    const WIDEST: usize;

    /// Runs `body`, which must be `#[inline(always)]`, compiled for the level.
    unsafe fn enable(body: impl FnOnce(Level));
    unsafe fn splat(x: Self::Number) -> Self;
    unsafe fn mul_add(self, by: Self, plus: Self) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// The sum of each vector's lanes.
    unsafe fn sums(vectors: [Self; 4]) -> [Self::Number; 4];

    /// Only so many lanes need be valid. The others are zero.
    unsafe fn load_first(from: *const Self::Number, lanes: usize) -> Self;
    /// Only so many lanes need be valid.
    unsafe fn store_first(self, to: *mut Self::Number, lanes: usize);

    #[inline(always)]
    unsafe fn mul_sub(self, by: Self, minus: Self) -> Self {
        // SAFETY: passed on from the caller. The compiler folds the negation into the instruction.
        unsafe { self.mul_add(by, Self::splat(num_traits::Float::neg_zero()).sub(minus)) }
    }

    /// With negative zero, which changes no sum, in all but so many last lanes.
    #[inline(always)]
    unsafe fn only_last(mut self, lanes: usize) -> Self {
        static KEPT: [[u32; 16]; 2] = [[0; 16], [u32::MAX; 16]];
        let words = |lanes| lanes * size_of::<Self::Number>() / size_of::<u32>();
        // SAFETY: passed on from the caller. A vector is at most sixteen words, and any bits are one.
        unsafe {
            let kept = KEPT.as_ptr().cast::<u32>().add(16 - words(Self::LANES - lanes));
            let zeros = Self::splat(num_traits::Float::neg_zero());
            let (own, zeros) = ((&raw mut self).cast::<u32>(), (&raw const zeros).cast::<u32>());
            for i in 0..words(Self::LANES) {
                *own.add(i) = *own.add(i) & *kept.add(i) | *zeros.add(i) & !*kept.add(i);
            }
        }
        self
    }

    /// The even lanes of `self`, and then those of `next`.
    #[inline(always)]
    unsafe fn even_lanes(self, next: Self) -> Self {
        let (both, mut even) = ([self, next], self);
        let (from, to) =
            (both.as_ptr().cast::<Self::Number>(), (&raw mut even).cast::<Self::Number>());
        // SAFETY: a vector is its lanes.
        (0..Self::LANES).for_each(|i| unsafe { *to.add(i) = *from.add(2 * i) });
        even
    }

    /// As [`Vector::load_first`], for elements that are two apart.
    #[inline(always)]
    unsafe fn load_every_other(from: *const Self::Number, lanes: usize) -> Self {
        let (span, second) = (2 * lanes - 1, from.wrapping_add(Self::LANES));
        // SAFETY: passed on from the caller, and all that lies between elements is valid too.
        unsafe {
            Self::load_first(from, span.min(Self::LANES))
                .even_lanes(Self::load_first(second, span.saturating_sub(Self::LANES)))
        }
    }

    unsafe fn load_f16(_: *const u16) -> Self {
        unreachable!("halves are summed in f32")
    }

    unsafe fn load_bf16(_: *const u16) -> Self {
        unreachable!("halves are summed in f32")
    }

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: passed on from the caller.
        unsafe { Self::splat(num_traits::zero()) }
    }

    #[inline(always)]
    unsafe fn load(from: *const Self::Number) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Number) {
        // SAFETY: passed on from the caller.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

pub trait Element: bytemuck::Pod {
    type Number: Number;

    fn widened(self) -> Self::Number;

    /// # Safety
    /// As for a [`Vector`]'s methods.
    unsafe fn load<V: Vector<Number = Self::Number>>(from: *const Self) -> V;

    /// # Safety
    /// As for [`Vector::load_first`].
    #[inline(always)]
    unsafe fn load_first<V: Vector<Number = Self::Number>>(from: *const Self, lanes: usize) -> V {
        // SAFETY: passed on from the caller. A number of this size is the element itself, and no
        // vector has more than sixteen.
        unsafe {
            if size_of::<Self>() == size_of::<Self::Number>() {
                return V::load_first(from.cast(), lanes);
            }
            let padded: [Self; 16] =
                std::array::from_fn(|i| if i < lanes { *from.add(i) } else { Self::zeroed() });
            Self::load(padded.as_ptr())
        }
    }
}

macro_rules! elements {
    ($($type:ty, $number:ty, |$x:ident| $widened:expr, $load:ident;)+) => {$(
        impl Element for $type {
            type Number = $number;

            #[inline(always)]
            fn widened(self) -> $number { let $x = self; $widened }
            #[inline(always)]
            unsafe fn load<V: Vector<Number = $number>>(from: *const Self) -> V {
                // SAFETY: passed on from the caller.
                unsafe { V::$load(from.cast()) }
            }
        }
    )+};
}

elements! {
    f32, f32, |x| x, load;
    f64, f64, |x| x, load;
    half::f16, f32, |x| from_f16(x.to_bits()), load_f16;
    half::bf16, f32, |x| from_bf16(x.to_bits()), load_bf16;
}
