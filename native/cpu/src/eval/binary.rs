//! Primitives of two or three arguments, and the checks that some of them need first.

use num_complex::Complex;
use num_traits::{AsPrimitive, PrimInt};
use tenrec_core::expr::Binary::{self, *};
use tenrec_core::expr::Compare;
use tenrec_core::{DType, Kind};

use super::division;
use super::loops::{Call, Primitive, Search, pairs, primitive};
use crate::element::{Lane, Real, by_lane, by_narrow, by_real_lane, by_type};
use crate::math::{self, Float, narrowed, widened};
use crate::simd::{Level, vectorized};

/// `lane` may also be an integer of 8 or 16 bits, if the op [`works_narrowly`].
pub fn primitive(op: Binary, lane: DType) -> Primitive {
    use DType::*;
    match (op, lane) {
        (_, U8 | S8 | U16 | S16) => narrow(op, lane),
        (Add | Subtract | Multiply, _) => by_lane!(lane, T => arithmetic::<T>(op)),
        (Min | Max, _) => by_real_lane!(lane, T => extreme::<T>(op)),
        (Pow, F32) => single_pow,
        (Pow, F64) => double_pow,
        (Remainder, F32) => remainder::<f32>,
        (Remainder, F64) => remainder::<f64>,
        (_, F32) => float::<f32>(op),
        (_, F64) => float::<f64>(op),
        (_, C64) => complex::<f32>(op),
        (_, C128) => complex::<f64>(op),
        (RightShift | Quotient | Remainder, S32) => integer::<i32>(op),
        (RightShift | Quotient | Remainder, S64) => integer::<i64>(op),
        (RightShift | Quotient | Remainder, U32) => integer::<u32>(op),
        (RightShift | Quotient | Remainder, _) => integer::<u64>(op),
        (_, S32 | U32) => signless::<u32>(op),
        _ => signless::<u64>(op),
    }
}

pub fn works_narrowly(op: Binary) -> bool {
    matches!(op, Add | Subtract | Multiply | Quotient | Remainder | Min | Max)
        || matches!(op, BitwiseAnd | BitwiseOr | BitwiseXor | LeftShift | RightShift)
}

fn narrow(op: Binary, dtype: DType) -> Primitive {
    match op {
        Add | Subtract | Multiply => {
            by_type!(dtype.width(), T => arithmetic::<T>(op), { 1 => u8, 2 => u16 })
        }
        Min | Max => by_narrow!(dtype, T => extreme::<T>(op)),
        Quotient | Remainder => by_narrow!(dtype, T => division::narrow::<T>(op)),
        RightShift => by_narrow!(dtype, T => right_shift::<T>()),
        _ => by_type!(dtype.width(), T => bitwise::<T>(op), { 1 => u8, 2 => u16 }),
    }
}

fn arithmetic<T: Lane>(op: Binary) -> Primitive {
    match op {
        Add => primitive!(true, |_, a: T, b| a.plus(b)),
        Subtract => primitive!(true, |_, a: T, b| a.minus(b)),
        _ => primitive!(true, |_, a: T, b| a.times(b)),
    }
}

fn extreme<T: Real>(op: Binary) -> Primitive {
    match op {
        Min => primitive!(true, |_, a: T, b| a.smaller(b)),
        _ => primitive!(true, |_, a: T, b| a.larger(b)),
    }
}

fn float<T: Float>(op: Binary) -> Primitive {
    match op {
        Divide => primitive!(true, |_, a: T, b| a / b),
        Remainder => primitive!(false, |_, a: T, b| a % b),
        Atan2 => primitive!(true, |level, a: T, b| math::atan2(level, a, b)),
        _ => unreachable!("the builder refuses {op:?} of floats"),
    }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn remainder<T: Float>(call: &Call) {
    let near: Primitive = match T::SINGLE {
        true => primitive!(true, |_, a: f32, b| math::near_single_remainder(a, b)),
        false => primitive!(true, |_, a: f64, b| math::near_remainder(a, b)),
    };
    // SAFETY: passed on from the caller.
    unsafe {
        near(call);
        if (0..call.extent[0]).any(|row| has_nan::<T>(call, row)) {
            float::<T>(Remainder)(call);
        }
    }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn single_pow(call: &Call) {
    vectorized(
        #[inline(always)]
        // SAFETY: passed on from the caller, and exponents are read only at the places of a row.
        |level| unsafe {
            for row in 0..call.extent[0] {
                let (powers, bases) = (call.out_row(row), call.row(1, row));
                let exponents = call.start::<f32>(2, row);
                if call.tiles[2].col_stride == 0 {
                    let exponent = *exponents;
                    math::single_pows(level, powers, bases, |_| exponent);
                } else {
                    math::single_pows(level, powers, bases, |i| *exponents.add(i));
                }
            }
        },
    );
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn double_pow(call: &Call) {
    let near: Primitive = primitive!(true, |level, a: f64, b| if level == Level::Portable {
        a.powf(b)
    } else {
        math::near_pow(level, a, b)
    });
    // SAFETY: passed on from the caller.
    unsafe {
        near(call);
        for row in (0..call.extent[0]).filter(|&row| has_nan::<f64>(call, row)) {
            for (col, power) in
                call.out_row::<f64>(row).iter_mut().enumerate().filter(|(_, power)| power.is_nan())
            {
                *power = (*call.tiles[1].at::<f64>(row, col)).powf(*call.tiles[2].at(row, col));
            }
        }
    }
}

/// # Safety
/// This row of the output has been written.
unsafe fn has_nan<T: Float>(call: &Call, row: usize) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { call.row::<T>(0, row) }.iter().fold(false, |any, x| any | x.is_nan())
}

fn complex<T: Float>(op: Binary) -> Primitive {
    macro_rules! in_c128 {
        ($function:path) => {
            primitive!(false, |_, a: Complex<T>, b| narrowed::<T>($function(
                widened(a),
                widened(b)
            )))
        };
    }
    match op {
        Divide => in_c128!(math::divide),
        Pow => in_c128!(math::complex_pow),
        Atan2 => in_c128!(math::complex_atan2),
        _ => unreachable!("the builder refuses {op:?} of complex numbers"),
    }
}

pub(super) trait Integer: Lane + PrimInt + AsPrimitive<usize> + AsPrimitive<i64> {
    const BITS: usize = 8 * size_of::<Self>();

    #[inline(always)]
    fn count(self) -> usize {
        self.as_()
    }

    #[inline(always)]
    fn shifts_all_out(self) -> bool {
        self >> Self::BITS.ilog2() as usize != Self::ZERO
    }
}

impl<T: Lane + PrimInt + AsPrimitive<usize> + AsPrimitive<i64>> Integer for T {}

fn integer<T: Integer>(op: Binary) -> Primitive
where
    i64: AsPrimitive<T>,
{
    match op {
        Quotient | Remainder => division::primitive::<T>(op),
        _ => right_shift::<T>(),
    }
}

fn right_shift<T: Integer>() -> Primitive {
    primitive!(true, |_, a: T, b| {
        if b.shifts_all_out() { a >> (T::BITS - 1) >> 1 } else { a >> (b.count() % T::BITS) }
    })
}

/// The ops that do the same to the bits of signed and unsigned numbers.
fn signless<T: Integer>(op: Binary) -> Primitive {
    match op {
        BitwiseAnd | BitwiseOr | BitwiseXor | LeftShift => bitwise::<T>(op),
        Pow => primitive!(false, |_, a: T, b| power(a, b)),
        _ => unreachable!("the builder refuses {op:?} of integers"),
    }
}

fn bitwise<T: Integer>(op: Binary) -> Primitive {
    match op {
        BitwiseAnd => primitive!(true, |_, a: T, b| a & b),
        BitwiseOr => primitive!(true, |_, a: T, b| a | b),
        LeftShift => primitive!(true, |_, a: T, b| {
            if b.shifts_all_out() { T::ZERO } else { a << (b.count() % T::BITS) }
        }),
        _ => primitive!(true, |_, a: T, b| a ^ b),
    }
}

/// Rotates the first argument left by the third, which is one number, and flips the second's bits in it.
///
/// # Safety
/// As for a [`Primitive`] of u32.
pub unsafe fn rotate_and_mix(call: &Call) {
    // SAFETY: passed on from the caller.
    unsafe {
        let count = *call.start::<u32>(3, 0);
        vectorized(
            #[inline(always)]
            |level| {
                pairs(
                    call,
                    level,
                    #[inline(always)]
                    |_, a: u32, b| a.rotate_left(count) ^ b,
                )
            },
        )
    }
}

fn power<T: Integer>(mut base: T, mut exponent: T) -> T {
    let mut result = T::ONE;
    while exponent != T::ZERO {
        if exponent & T::ONE == T::ONE {
            result = result.times(base);
        }
        (base, exponent) = (base.times(base), exponent >> 1);
    }
    result
}

/// Results are s32 for a lane, and u8 for integers of 8 and 16 bits.
pub fn comparison(op: Compare, dtype: DType) -> Primitive {
    fn equality<T: Lane, Truth: From<bool>>(op: Compare) -> Primitive {
        match op {
            Compare::Equal => primitive!(size_of::<T>() < 16, |_, a: T, b| Truth::from(a == b)),
            _ => primitive!(size_of::<T>() < 16, |_, a: T, b| Truth::from(a != b)),
        }
    }
    fn order<T: Real, Truth: From<bool>>(op: Compare) -> Primitive {
        match op {
            Compare::Less => primitive!(true, |_, a: T, b| Truth::from(a < b)),
            Compare::LessEqual => primitive!(true, |_, a: T, b| Truth::from(a <= b)),
            Compare::Greater => primitive!(true, |_, a: T, b| Truth::from(a > b)),
            _ => primitive!(true, |_, a: T, b| Truth::from(a >= b)),
        }
    }
    match (op, dtype.width()) {
        (Compare::Equal | Compare::NotEqual, 1) => equality::<u8, u8>(op),
        (Compare::Equal | Compare::NotEqual, 2) => equality::<u16, u8>(op),
        (Compare::Equal | Compare::NotEqual, _) => by_lane!(dtype, T => equality::<T, i32>(op)),
        (_, 1 | 2) => by_narrow!(dtype, T => order::<T, u8>(op)),
        _ => by_real_lane!(dtype, T => order::<T, i32>(op)),
    }
}

/// What finds the right operands that `op` refuses, if there are any.
pub fn guard(op: Binary, lane: DType) -> Option<Search> {
    match op {
        Quotient | Remainder if lane.is_integer() => Some(find_zero(lane)),
        Pow | LeftShift | RightShift if lane.kind() == Kind::Signed => Some(search::<true>(lane)),
        _ => None,
    }
}

pub fn find_zero(lane: DType) -> Search {
    search::<false>(lane)
}

fn search<const NEGATIVE: bool>(lane: DType) -> Search {
    by_type!(lane.width(), T => find::<T, NEGATIVE>, { 1 => i8, 2 => i16, 4 => i32, 8 => i64 })
}

/// # Safety
/// As for a [`Search`].
unsafe fn find<T: Integer, const NEGATIVE: bool>(call: &Call) -> Option<i64> {
    let is_bad = |&x: &T| if NEGATIVE { x < T::ZERO } else { x == T::ZERO };
    // SAFETY: passed on from the caller.
    let mut rows = (0..call.extent[0]).map(|row| unsafe { call.row::<T>(1, row) });
    let row = rows.find(|row| row.iter().fold(false, |any, x| any | is_bad(x)))?;
    row.iter().copied().find(is_bad).map(AsPrimitive::as_)
}
