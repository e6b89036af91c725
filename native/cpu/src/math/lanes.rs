//! Several vectors of floats as one number. A formula on these issues each of its steps for all the
//! vectors before the next, so the processor need not wait for one step to start another.

use std::ops::{Add, Div, Mul, Range, Sub};

use bytemuck::{cast, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::{SIGN, Singles, Vectored};
use crate::simd::Level;
use crate::streaming;

/// With these, no step of [`Lanes::divided_by`] leaves the normal numbers.
const SAFE_DIVISORS: Range<f32> = 1e-9..1e9;
const SAFE_DIVIDENDS: [f32; 2] = [1e-23, 1e28];

/// `level` says how to round, so single numbers can round as a level's vectors do.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd, const N: usize, T: Vectored = f32> {
    simd: S,
    level: Level,
    vectors: [T::Vector<S>; N],
}

/// The lanes whose vectors are `$body`, for each `$i`.
macro_rules! each {
    ($like:expr, |$simd:pat_param, $i:ident| $body:expr) => {{
        let (mut result, $simd) = ($like, $like.simd);
        for ($i, vector) in result.vectors.iter_mut().enumerate() {
            *vector = $body;
        }
        result
    }};
}

impl<S: Simd, const N: usize, T: Vectored> Lanes<S, N, T> {
    pub const COUNT: usize = N * size_of::<T::Vector<S>>() / size_of::<T>();

    /// # Safety
    /// `from` has `COUNT` readable elements, and the processor has `level`.
    #[inline(always)]
    pub unsafe fn load(simd: S, level: Level, from: *const T) -> Self {
        let zeros = Self { simd, level, vectors: [bytemuck::Zeroable::zeroed(); N] };
        // SAFETY: passed on from the caller.
        each!(zeros, |_, i| unsafe { from.cast::<T::Vector<S>>().add(i).read_unaligned() })
    }

    /// # Safety
    /// `to` has `COUNT` writable elements.
    #[inline(always)]
    pub unsafe fn store(self, to: *mut T) {
        for (i, &vector) in self.vectors.iter().enumerate() {
            // SAFETY: passed on from the caller.
            unsafe { to.cast::<T::Vector<S>>().add(i).write_unaligned(vector) };
        }
    }

    /// # Safety
    /// As for [`Lanes::store`] and [`streaming::store`].
    #[inline(always)]
    pub unsafe fn stream(self, to: *mut T) {
        for (i, &vector) in self.vectors.iter().enumerate() {
            // SAFETY: passed on from the caller.
            unsafe { streaming::store(to.cast::<T::Vector<S>>().add(i), vector) };
        }
    }

    /// A function of each half of eight vectors. The steps of four fit in 16 registers.
    #[inline(always)]
    pub fn by_halves(
        mut self,
        of_first: impl Fn(Lanes<S, 4, T>) -> Lanes<S, 4, T>,
        of_second: impl Fn(Lanes<S, 4, T>) -> Lanes<S, 4, T>,
    ) -> Self {
        let Self { simd, level, .. } = self;
        let ([first, second], []) = self.vectors.as_chunks_mut() else {
            unreachable!("eight vectors")
        };
        *first = of_first(Lanes { simd, level, vectors: *first }).vectors;
        *second = of_second(Lanes { simd, level, vectors: *second }).vectors;
        self
    }

    /// `x` in every lane.
    #[inline(always)]
    pub fn all(self, x: T) -> Self {
        Self { vectors: [x.splat(self.simd); N], ..self }
    }

    #[inline(always)]
    pub fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        each!(self, |simd, i| T::if_less(
            simd,
            [self.vectors[i], other.vectors[i], then.vectors[i], otherwise.vectors[i]]
        ))
    }

    /// x86's own minimum and maximum give their second operand on a tie or a NaN. No others do.
    #[inline(always)]
    fn is_x86(self) -> bool {
        self.level >= Level::Avx2 && S::F32_LANES > 1
    }

    /// NaN stays.
    #[inline(always)]
    pub fn at_most(self, limit: Self) -> Self {
        if !self.is_x86() {
            return limit.if_less(self, limit, self);
        }
        each!(self, |simd, i| T::min(simd, limit.vectors[i], self.vectors[i]))
    }

    /// NaN stays.
    #[inline(always)]
    pub fn at_least(self, limit: Self) -> Self {
        if !self.is_x86() {
            return self.if_less(limit, limit, self);
        }
        each!(self, |simd, i| T::max(simd, limit.vectors[i], self.vectors[i]))
    }

    /// As [`crate::element::Real::larger`].
    #[inline(always)]
    pub fn larger(self, other: Self) -> Self {
        let larger = self.at_least(other);
        each!(self, |simd, i| T::unless_nan(simd, other.vectors[i], larger.vectors[i]))
    }

    /// As [`crate::element::Real::smaller`].
    #[inline(always)]
    pub fn smaller(self, other: Self) -> Self {
        let smaller = self.at_most(other);
        each!(self, |simd, i| T::unless_nan(simd, other.vectors[i], smaller.vectors[i]))
    }
}

impl<S: Simd, const N: usize> Lanes<S, N> {
    /// Keeps the compiler from taking one vector through several steps before it starts the next,
    /// which it does when registers are few.
    #[inline(always)]
    fn in_step(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if N > 1 && S::F32_LANES == 8 {
            // SAFETY: only AVX has such vectors.
            return each!(self, |_, i| cast(unsafe { pinned(cast(self.vectors[i])) }));
        }
        self
    }

    /// The same bits as a division, which takes three times as long with AVX-512. That a product
    /// and one correction round rightly, short of underflow and overflow, is shown by Brisebarre,
    /// Muller and Raina in "Accelerating correctly rounded floating-point division" (2004).
    #[inline(always)]
    pub fn divided_by(self, divisor: f32) -> Self {
        if !(self.level == Level::Avx512
            && SAFE_DIVISORS.contains(&divisor)
            && self.is_safe_dividend())
        {
            return self / self.all(divisor);
        }
        let reciprocal = divisor.recip();
        let rough = self * self.all(reciprocal);
        // With the signs this way round, a negative zero stays.
        let negated = each!(self, |simd, i| simd.neg_f32s(self.vectors[i]));
        rough.mul_add(self.all(divisor), negated).mul_add(self.all(-reciprocal), rough)
    }

    #[inline(always)]
    fn is_safe_dividend(self) -> bool {
        let (simd, [low, high]) = (self.simd, SAFE_DIVIDENDS.map(f32::to_bits));
        let (mut lowest, mut highest) = (simd.splat_u32s(low), simd.splat_u32s(high));
        for size in self.abs().vectors {
            // Zero wraps round, and so passes.
            lowest = simd.min_u32s(lowest, simd.sub_u32s(cast(size), simd.splat_u32s(1)));
            highest = simd.max_u32s(highest, cast(size));
        }
        self.is_all(simd.sub_u32s(highest, lowest), high - low)
    }

    #[inline(always)]
    fn is_all(self, vector: S::u32s, bits: u32) -> bool {
        let changes = self.simd.xor_u32s(vector, self.simd.splat_u32s(bits));
        cast_slice::<_, u32>(&[changes]).iter().fold(0, |any, bits| any | bits) == 0
    }

    /// The bits of `self` that are set in `mask`.
    #[inline(always)]
    fn masked(self, mask: u32) -> Self {
        each!(self, |simd, i| cast(simd.and_u32s(cast(self.vectors[i]), simd.splat_u32s(mask))))
    }

    /// `self`, but `exact` of the argument wherever `arguments` are above `limit`, which is rare.
    #[inline(always)]
    pub fn mended(self, arguments: Self, limit: f32, exact: fn(f64) -> f64) -> Self {
        let Self { simd, level, .. } = self;
        let mut highest = Lanes::<S, 1> { simd, level, vectors: [simd.splat_f32s(limit)] };
        for vector in arguments.vectors {
            highest = highest.at_least(Lanes { vectors: [vector], ..highest });
        }
        if self.is_all(cast(highest.vectors[0]), limit.to_bits()) {
            return self;
        }
        let (mut vectors, arguments) = (self.vectors, arguments.vectors);
        mend(cast_slice_mut(&mut vectors), cast_slice(&arguments), limit, exact);
        Self { vectors, ..self }
    }
}

impl<S: Simd, const N: usize> Singles for Lanes<S, N> {
    #[inline(always)]
    fn constant(self, x: f32) -> Self {
        self.all(x)
    }

    #[inline(always)]
    fn at_most(self, limit: Self) -> Self {
        Lanes::at_most(self, limit)
    }

    #[inline(always)]
    fn at_least(self, limit: Self) -> Self {
        Lanes::at_least(self, limit)
    }

    #[inline(always)]
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        Lanes::if_less(self, other, then, otherwise)
    }

    #[inline(always)]
    fn mul_add(self, by: Self, plus: Self) -> Self {
        if self.level == Level::Portable {
            return self * by + plus;
        }
        each!(self, |simd, i| simd.mul_add_f32s(self.vectors[i], by.vectors[i], plus.vectors[i]))
    }

    #[inline(always)]
    fn horner(self, x: Self, coefficient: f64) -> Self {
        self.mul_add(x, self.all(coefficient as f32)).in_step()
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.masked(!SIGN)
    }

    #[inline(always)]
    fn with_sign_of(self, other: Self) -> Self {
        let sign = other.masked(SIGN);
        each!(self, |simd, i| cast(simd.or_u32s(cast(self.vectors[i]), cast(sign.vectors[i]))))
    }

    #[inline(always)]
    fn as_exponent(self) -> Self {
        let places = self.simd.splat_u32s(f32::MANTISSA_DIGITS - 1);
        each!(self, |simd, i| cast(simd.wrapping_dyn_shl_u32s(cast(self.vectors[i]), places)))
    }

    #[inline(always)]
    fn looks_up_quickly(self) -> bool {
        self.level == Level::Avx512
    }

    #[inline(always)]
    fn looked_up(self, table: &'static [f32; 16]) -> Self {
        #[cfg(target_arch = "x86_64")]
        if S::F32_LANES == table.len() && self.looks_up_quickly() {
            use std::arch::x86_64::_mm512_permutexvar_ps;
            // SAFETY: whoever loaded the lanes vouched for the level.
            return each!(self, |_, i| cast(unsafe {
                _mm512_permutexvar_ps(cast(self.vectors[i]), cast(*table))
            }));
        }
        let mut vectors = self.vectors;
        for lane in cast_slice_mut::<_, u32>(&mut vectors) {
            *lane = table[*lane as usize % table.len()].to_bits();
        }
        Self { vectors, ..self }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
#[inline]
fn pinned(mut vector: std::arch::x86_64::__m256) -> std::arch::x86_64::__m256 {
    // SAFETY: it has no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(ymm_reg) vector, options(nomem, nostack, preserves_flags))
    };
    vector
}

#[cold]
#[inline(never)]
fn mend(results: &mut [f32], arguments: &[f32], limit: f32, exact: fn(f64) -> f64) {
    for (result, &x) in results.iter_mut().zip(arguments).filter(|&(_, &x)| x > limit) {
        *result = exact(x.into()) as f32;
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),+) => {$(
        impl<S: Simd, const N: usize, T: Vectored> $trait for Lanes<S, N, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each!(self, |simd, i| T::$method(simd, self.vectors[i], other.vectors[i]))
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);
