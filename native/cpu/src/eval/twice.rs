//! Two steps of f32 arithmetic in one loop, `second(first(a, b), c)`. Each rounds as it would alone.

use tenrec_core::expr::Binary::{self, *};

use super::loops::{Call, Primitive};
use crate::element::Real;
use crate::simd::vectorized;

pub fn can_be_first(op: Binary) -> bool {
    matches!(op, Add | Subtract | Multiply)
}

pub fn can_be_second(op: Binary) -> bool {
    can_be_first(op) || matches!(op, Divide | Max)
}

/// `b` and `c` may have a column stride of zero.
pub fn primitive(first: Binary, second: Binary) -> Primitive {
    macro_rules! followed {
        ($first:expr) => {
            match second {
                Add => followed!($first, |a, b| a + b),
                Subtract => followed!($first, |a, b| a - b),
                Multiply => followed!($first, |a, b| a * b),
                Divide => followed!($first, |a, b| a / b),
                _ => followed!($first, f32::larger),
            }
        };
        ($first:expr, $second:expr) => {
            // SAFETY: the closure is only ever called as a `Primitive`.
            |call| unsafe { triples(call, $first, $second) }
        };
    }
    match first {
        Add => followed!(|a, b| a + b),
        Subtract => followed!(|a, b| a - b),
        _ => followed!(|a, b| a * b),
    }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn triples(call: &Call, first: impl Fn(f32, f32) -> f32, second: impl Fn(f32, f32) -> f32) {
    vectorized(
        #[inline(always)]
        |_| {
            for row in 0..call.extent[0] {
                // SAFETY: passed on from the caller.
                unsafe {
                    let (out, a) = (call.out_row::<f32>(row), call.row::<f32>(1, row));
                    let [b, c] = [2, 3].map(|operand| call.start::<f32>(operand, row));
                    let (b0, c0) = (*b, *c);
                    macro_rules! each {
                        (|$i:pat_param| $b:expr, $c:expr) => {
                            for ($i, (out, &a)) in out.iter_mut().zip(a).enumerate() {
                                *out = second(first(a, $b), $c);
                            }
                        };
                    }
                    match [2, 3].map(|operand| call.tiles[operand].col_stride) {
                        [0, 0] => each!(|_i| b0, c0),
                        [0, _] => each!(|i| b0, *c.add(i)),
                        [_, 0] => each!(|i| *b.add(i), c0),
                        _ => each!(|i| *b.add(i), *c.add(i)),
                    }
                }
            }
        },
    );
}
