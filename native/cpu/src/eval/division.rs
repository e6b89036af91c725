//! Integer division. Processors divide vectors only of floats, so it is done in those where that is exact.

use num_traits::AsPrimitive;
use tenrec_core::expr::Binary;

use super::binary::Integer;
use super::loops::{Call, Primitive, primitive};
use crate::simd::vectorized;

/// Integers of up to this many bits, and a sign, are the low bits of their sum with [`SHIFT`]. Their
/// quotients never round up to a whole number.
const EXACT_BITS: usize = 51;
const SHIFT: f64 = (3u64 << EXACT_BITS) as f64;
/// Likewise, a narrow integer is the low bits of its sum with this.
const SINGLE_SHIFT: f32 = (3 << 22) as f32;

/// For a quotient or a remainder, where no divisor is zero.
pub fn primitive<T: Integer>(op: Binary) -> Primitive
where
    i64: AsPrimitive<T>,
{
    if op == Binary::Quotient { divide::<T, false> } else { divide::<T, true> }
}

/// The same for narrow integers. Half a unit more than the dividend is far enough from every multiple
/// for a rounded reciprocal, which a loop works out once if there is one divisor.
pub fn narrow<T: Integer + AsPrimitive<f32>>(op: Binary) -> Primitive
where
    u32: AsPrimitive<T>,
{
    #[inline(always)]
    fn quotient<T: Integer + AsPrimitive<f32>>(a: T, b: T) -> T
    where
        u32: AsPrimitive<T>,
    {
        let [a, b]: [f32; 2] = [a.as_(), b.as_()];
        (((a + 0.5f32.copysign(a)) * b.recip()).trunc() + SINGLE_SHIFT).to_bits().as_()
    }
    match op {
        Binary::Quotient => primitive!(true, |_, a: T, b| quotient(a, b)),
        _ => primitive!(true, |_, a: T, b| result::<T, true>(a, b, quotient(a, b))),
    }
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
