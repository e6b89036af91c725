//! Conversions: from a lane to any type as it is stored, and from a stored type to its lane.

use num_complex::{Complex, Complex32, Complex64};
use tenrec_core::DType::{self, *};
use tenrec_core::narrow::*;

use super::loops::{Call, Primitive, primitive};
use crate::element::by_lane;
use crate::math::Float;
#[cfg(target_arch = "x86_64")]
use crate::simd::{Level, level};

pub fn keeps_bits(lane: DType, to: DType) -> bool {
    lane == to || lane.is_integer() && to.is_integer() && lane.width() == to.width()
}

pub fn convert(lane: DType, to: DType) -> Primitive {
    by_lane!(lane, T => convert_from::<T>(to))
}

fn convert_from<T: Source>(to: DType) -> Primitive {
    match to {
        U2 => primitive!(false, |_, x: T| x.integer::<2, false>() as u8),
        U4 => primitive!(false, |_, x: T| x.integer::<4, false>() as u8),
        S2 => primitive!(false, |_, x: T| x.integer::<2, true>() as i8),
        S4 => primitive!(false, |_, x: T| x.integer::<4, true>() as i8),
        U8 => primitive!(T::COMMON, |_, x: T| x.integer::<8, false>() as u8),
        S8 => primitive!(T::COMMON, |_, x: T| x.integer::<8, true>() as i8),
        U16 => primitive!(false, |_, x: T| x.integer::<16, false>() as u16),
        S16 => primitive!(false, |_, x: T| x.integer::<16, true>() as i16),
        U32 => primitive!(false, |_, x: T| x.integer::<32, false>() as u32),
        S32 => primitive!(T::COMMON, |_, x: T| x.integer::<32, true>() as i32),
        U64 => primitive!(false, |_, x: T| x.integer::<64, false>() as u64),
        S64 => primitive!(T::COMMON, |_, x: T| x.integer::<64, true>()),
        F8E5M2 => primitive!(false, |_, x: T| to_e5m2(x.odd_single())),
        F8E4M3 => primitive!(false, |_, x: T| to_e4m3(x.odd_single())),
        #[cfg(target_arch = "x86_64")]
        F16 if T::COMMON && level() == Level::Avx512 => f16c::narrow_sixteens::<T>,
        #[cfg(target_arch = "x86_64")]
        F16 if T::COMMON && level() == Level::Avx2 => f16c::narrow_eights::<T>,
        F16 => primitive!(false, |_, x: T| to_f16(x.odd_single())),
        BF16 => primitive!(T::COMMON, |_, x: T| to_bf16(x.odd_single())),
        F32 => primitive!(true, |_, x: T| x.single()),
        F64 => primitive!(true, |_, x: T| x.double()),
        C64 => primitive!(T::COMMON, |_, x: T| Complex32::new(x.single(), x.imaginary() as f32)),
        C128 => primitive!(T::COMMON, |_, x: T| Complex64::new(x.double(), x.imaginary())),
    }
}

pub fn widen(from: DType) -> Primitive {
    match from {
        U2 | U4 | U8 => primitive!(true, |_, x: u8| i32::from(x)),
        S2 | S4 | S8 => primitive!(true, |_, x: i8| i32::from(x)),
        U16 => primitive!(true, |_, x: u16| i32::from(x)),
        S16 => primitive!(true, |_, x: i16| i32::from(x)),
        F8E5M2 => primitive!(true, |_, x: u8| from_e5m2(x)),
        F8E4M3 => primitive!(true, |_, x: u8| from_e4m3(x)),
        BF16 => primitive!(true, |_, x: u16| from_bf16(x)),
        #[cfg(target_arch = "x86_64")]
        F16 if level() == Level::Avx512 => f16c::widen_sixteens,
        #[cfg(target_arch = "x86_64")]
        F16 if level() == Level::Avx2 => f16c::widen_eights,
        F16 => primitive!(false, |_, x: u16| from_f16(x)),
        _ => unreachable!("{from} is its own lane"),
    }
}

trait Source: Copy {
    const COMMON: bool;
    /// Right in its low `BITS` bits, and in a whole byte.
    fn integer<const BITS: u32, const SIGNED: bool>(self) -> i64;
    fn single(self) -> f32;
    fn double(self) -> f64;
    /// Rounded so that narrowing it further rounds only once in all.
    fn odd_single(self) -> f32;
    /// The same, but for numbers far too small for an f16.
    #[inline(always)]
    fn odd_single_for_f16(self) -> f32 {
        self.odd_single()
    }
    #[inline(always)]
    fn imaginary(self) -> f64 {
        0.0
    }
}

macro_rules! sources {
    ($($type:ty, $common:expr, $integer:ident, |$x:ident| $odd:expr $(, $for_f16:path)?;)+) => {$(
        impl Source for $type {
            const COMMON: bool = $common;
            #[inline(always)]
            fn integer<const BITS: u32, const SIGNED: bool>(self) -> i64 { $integer::<_, BITS, SIGNED>(self) }
            #[inline(always)]
            fn single(self) -> f32 { self as f32 }
            #[inline(always)]
            fn double(self) -> f64 { self as f64 }
            #[inline(always)]
            fn odd_single(self) -> f32 { let $x = self; $odd }
            $(
                #[inline(always)]
                fn odd_single_for_f16(self) -> f32 { $for_f16(self) }
            )?
        }
    )+};
}

sources! {
    i32, true, wrapped, |x| fitting_single(x as u32, x.unsigned_abs()) as i32 as f32;
    u32, true, wrapped, |x| fitting_single(x, x) as f32;
    i64, true, wrapped, |x| f64_to_odd_f32(u64_to_odd_f64(x.unsigned_abs()).copysign(x as f64));
    u64, false, wrapped, |x| f64_to_odd_f32(u64_to_odd_f64(x));
    f32, true, saturated, |x| x;
    f64, true, saturated, |x| f64_to_odd_f32(x), f64_to_odd_normal_f32;
}

impl<T: Source> Source for Complex<T> {
    const COMMON: bool = false;

    fn integer<const BITS: u32, const SIGNED: bool>(self) -> i64 {
        self.re.integer::<BITS, SIGNED>()
    }

    #[inline(always)]
    fn single(self) -> f32 {
        self.re.single()
    }

    #[inline(always)]
    fn double(self) -> f64 {
        self.re.double()
    }

    fn odd_single(self) -> f32 {
        self.re.odd_single()
    }

    fn imaginary(self) -> f64 {
        self.im.double()
    }
}

/// The bits of an integer of this magnitude, rounded to odd so that an f32 holds it.
#[inline(always)]
fn fitting_single(bits: u32, magnitude: u32) -> u32 {
    let dropped = if magnitude >> f32::MANTISSA_DIGITS == 0 { 0 } else { 0xFF };
    (bits | ((bits & dropped) + dropped)) & !dropped
}

#[inline(always)]
fn wrapped<T: num_traits::AsPrimitive<i64>, const BITS: u32, const SIGNED: bool>(x: T) -> i64 {
    match (BITS < 8, SIGNED) {
        (false, _) => x.as_(),
        (true, true) => x.as_() << (64 - BITS) >> (64 - BITS),
        (true, false) => x.as_() & (-1i64 as u64 >> (64 - BITS)) as i64,
    }
}

/// What `as` does, spelled so that it vectorises for s64 and the types that fit an s32.
#[inline(always)]
fn saturated<T: Float, const BITS: u32, const SIGNED: bool>(x: T) -> i64 {
    let wide: f64 = x.into();
    match (BITS, SIGNED) {
        (64, false) => return wide as u64 as i64,
        (32, false) => return (wide as u32).into(),
        _ => {}
    }
    let beyond = 1i128 << (BITS - u32::from(SIGNED));
    let lowest = T::of(if SIGNED { -beyond as f64 } else { 0.0 });
    let too_large = x >= T::of(beyond as f64);
    let inside = if x < lowest { lowest } else { x };
    let inside = if too_large | x.is_nan() { T::ZERO } else { inside };
    // SAFETY: the value is finite and within the range of the type.
    unsafe {
        if BITS == 64 {
            let whole = Into::<f64>::into(inside).to_int_unchecked();
            return if too_large { i64::MAX } else { whole };
        }
        let whole = inside.truncate();
        (if too_large { (beyond - 1) as i32 } else { whole }).into()
    }
}

/// The compiler does not find these instructions by itself.
#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Call, Source};
    use crate::simd::prefetch_beyond;

    /// A shorter loop reads a register, and has no use for what lies beyond it.
    const STREAMING_ELEMENTS: usize = 8192;

    macro_rules! conversions {
        ($($narrow:ident, $widen:ident: $lanes:literal, $features:literal, $to_halves:ident, $to_singles:ident;)+) => {$(
            /// # Safety
            /// As for a primitive, on a processor with these features.
            #[target_feature(enable = $features)]
            pub(super) unsafe fn $narrow<T: Source>(call: &Call) {
                let vector = |wide: [T; $lanes]| {
                    let mut singles = [0.0; $lanes];
                    singles.iter_mut().zip(wide).for_each(|(single, x)| *single = x.odd_single_for_f16());
                    cast($to_halves::<_MM_FROUND_TO_NEAREST_INT>(cast(singles)))
                };
                // SAFETY: passed on from the caller.
                unsafe { by_vectors::<T, u16, $lanes>(call, vector) }
            }

            /// # Safety
            /// As for a primitive, on a processor with these features.
            #[target_feature(enable = $features)]
            pub(super) unsafe fn $widen(call: &Call) {
                // SAFETY: passed on from the caller.
                unsafe { by_vectors::<u16, f32, $lanes>(call, |halves| cast($to_singles(cast(halves)))) }
            }
        )+};
    }

    conversions! {
        narrow_eights, widen_eights: 8, "avx2,f16c", _mm256_cvtps_ph, _mm256_cvtph_ps;
        narrow_sixteens, widen_sixteens: 16, "avx512f,avx512bw,avx512dq,avx512vl", _mm512_cvtps_ph, _mm512_cvtph_ps;
    }

    /// # Safety
    /// As for a primitive.
    #[inline(always)]
    unsafe fn by_vectors<A: Copy, O: Copy, const N: usize>(
        call: &Call,
        vector: impl Fn([A; N]) -> [O; N],
    ) {
        let streams = call.fetches && call.extent[0] * call.extent[1] >= STREAMING_ELEMENTS;
        let convert = std::convert::identity(
            #[inline(always)]
            |out: &mut [O], from: &[A]| {
                let ((out, out_tail), (from, tail)) = (out.as_chunks_mut(), from.as_chunks());
                for (out, &from) in out.iter_mut().zip(from) {
                    *out = vector(from);
                }
                out_tail.iter_mut().zip(tail).for_each(|(out, &x)| *out = vector([x; N])[0]);
            },
        );
        for row in 0..call.extent[0] {
            // SAFETY: passed on from the caller.
            let (out, from) = unsafe { (call.out_row::<O>(row), call.row::<A>(1, row)) };
            let ((out, out_rest), (from, rest)) =
                (out.as_chunks_mut::<32>(), from.as_chunks::<32>());
            for (out, from) in out.iter_mut().zip(from) {
                if streams {
                    prefetch_beyond(from);
                    prefetch_beyond(out);
                }
                convert(out, from);
            }
            convert(out_rest, rest);
        }
    }
}
