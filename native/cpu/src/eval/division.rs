//! Integer division. Processors divide vectors only of floats, so it is done in f64 where that is exact.

use num_traits::AsPrimitive;
use tenrec_core::expr::Binary;

use super::binary::Integer;
use super::loops::{Call, Primitive, primitive};
use crate::simd::vectorized;

/// Integers of up to this many bits, and a sign, are the low bits of their sum with [`SHIFT`]. Their
/// quotients never round up to a whole number.
const EXACT_BITS: usize = 51;
const SHIFT: f64 = (3u64 << EXACT_BITS) as f64;

/// For a quotient or a remainder, where no divisor is zero.
pub fn primitive<T: Integer>(op: Binary) -> Primitive
where
    i64: AsPrimitive<T>,
{
    if op == Binary::Quotient { divide::<T, false> } else { divide::<T, true> }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn divide<T: Integer, const REMAINDER: bool>(call: &Call)
where
    i64: AsPrimitive<T>,
{
    let quick: Primitive =
        primitive!(true, |_, a: T, b| result::<T, REMAINDER>(a, b, in_floats(a, b)));
    // The smallest integer over -1 wraps to itself.
    let slow: Primitive = primitive!(false, |_, a: T, b| result::<T, REMAINDER>(
        a,
        b,
        a.checked_div(&b).unwrap_or(a)
    ));
    // SAFETY: passed on from the caller.
    unsafe { if size_of::<T>() == 4 || are_exact::<T>(call) { quick(call) } else { slow(call) } }
}

#[inline(always)]
fn result<T: Integer, const REMAINDER: bool>(a: T, b: T, quotient: T) -> T {
    if REMAINDER { a.minus(quotient.times(b)) } else { quotient }
}

#[inline(always)]
fn in_floats<T: Integer>(a: T, b: T) -> T
where
    i64: AsPrimitive<T>,
{
    let float = |n: T| f64::from_bits(SHIFT.to_bits().wrapping_add_signed(n.as_())) - SHIFT;
    let quotient = (float(a) / float(b)).trunc();
    ((quotient + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64).as_()
}

/// # Safety
/// As for a [`Primitive`] of 64-bit integers.
unsafe fn are_exact<T: Integer>(call: &Call) -> bool {
    // Adding this leaves no high bits in a small number, of either sign.
    let offset = if T::min_value().is_zero() { 0 } else { 1 << (EXACT_BITS - 1) };
    vectorized(
        #[inline(always)]
        |_| {
            let mut bits = 0;
            for (row, operand) in (0..call.extent[0]).flat_map(|row| [(row, 1), (row, 2)]) {
                let length = if call.tiles[operand].col_stride == 0 { 1 } else { call.extent[1] };
                // SAFETY: a row is dense, or else is one element.
                let values =
                    unsafe { std::slice::from_raw_parts(call.start::<T>(operand, row), length) };
                for value in values {
                    bits |= i64::wrapping_add(value.as_(), offset);
                }
            }
            bits >> EXACT_BITS == 0
        },
    )
}
