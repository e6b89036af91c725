//! Sums along rows of floats of middling length, where joining a row's running sums is much of the work.
//! Compiled loops add in the same order.

use super::loops::Call;
use crate::dot::vector::{Vector, by_vector};
use crate::simd::level;

/// Shorter rows are better finished side by side.
const SHORTEST: usize = 32;
/// The most vectors in a row, which bounds the rounding error of its two running sums.
const MOST_VECTORS: usize = 256;
const TOGETHER: usize = 4;

/// What is summed of each value. A distance is from the row's number in the second argument.
pub const PLAIN: u8 = 0;
pub const SQUARE: u8 = 1;
pub const SQUARED_DISTANCE: u8 = 2;

/// Whether it takes rows of so many floats of `width` bytes, with AVX2 or AVX-512.
pub fn takes(cols: usize, width: usize) -> bool {
    (SHORTEST..=MOST_VECTORS * level().lanes() * size_of::<f32>() / width).contains(&cols)
}

/// Writes each row's sum, of floats of `width` bytes, or else returns false.
///
/// # Safety
/// As for a [`Primitive`](super::Primitive).
pub unsafe fn try_run<const TERM: u8>(call: &Call, width: usize) -> bool {
    // SAFETY: passed on from the caller, and the level is the selected one.
    unsafe {
        if width == size_of::<f32>() {
            by_vector!(V of f32 => run::<V, TERM>(call))
        } else {
            by_vector!(V of f64 => run::<V, TERM>(call))
        }
    }
}

/// Rows that are taken together are far apart, since memory delivers several long runs faster than one.
///
/// # Safety
/// As for [`try_run`], and the processor has the level of `V`.
unsafe fn run<V: Vector, const TERM: u8>(call: &Call) -> bool {
    if !(SHORTEST..=MOST_VECTORS * V::LANES).contains(&call.extent[1]) {
        return false;
    }
    let (rows, apart) = (call.extent[0], call.extent[0] / TOGETHER);
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            |_| {
                for first in 0..apart {
                    let rows = std::array::from_fn(|i| first + i * apart);
                    let totals = V::sums(lane_sums::<V, TERM, TOGETHER>(call, rows));
                    (0..TOGETHER).for_each(|i| *call.start(0, rows[i]) = totals[i]);
                }
                for row in TOGETHER * apart..rows {
                    let [sums] = lane_sums::<V, TERM, 1>(call, [row]);
                    *call.start(0, row) = V::sums([sums; TOGETHER])[0];
                }
            },
        );
    }
    true
}

/// # Safety
/// As for [`run`], and these rows are at least two vectors long.
#[inline(always)]
unsafe fn lane_sums<V: Vector, const TERM: u8, const ROWS: usize>(
    call: &Call,
    rows: [usize; ROWS],
) -> [V; ROWS] {
    let (cols, pair) = (call.extent[1], 2 * V::LANES);
    // SAFETY: passed on from the caller.
    unsafe {
        let (mut starts, mut centres) = ([std::ptr::null(); ROWS], [V::zero(); ROWS]);
        for i in 0..ROWS {
            starts[i] = call.start::<V::Number>(1, rows[i]).cast_const();
            if TERM == SQUARED_DISTANCE {
                centres[i] = V::splat(*call.start(2, rows[i]));
            }
        }
        let term = std::convert::identity(
            #[inline(always)]
            |i: usize, col: usize| {
                let x = V::load(starts[i].add(col));
                let x = if TERM == SQUARED_DISTANCE { x.sub(centres[i]) } else { x };
                if TERM == PLAIN { x } else { x.mul(x) }
            },
        );
        let (mut even, mut odd, mut done) = (centres, centres, pair);
        for i in 0..ROWS {
            (even[i], odd[i]) = (term(i, 0), term(i, V::LANES));
        }
        while done + pair <= cols {
            for i in 0..ROWS {
                even[i] = even[i].add(term(i, done));
                odd[i] = odd[i].add(term(i, done + V::LANES));
            }
            done += pair;
        }
        if done + V::LANES <= cols {
            for (i, sum) in even.iter_mut().enumerate() {
                *sum = sum.add(term(i, done));
            }
            (even, odd, done) = (odd, even, done + V::LANES);
        }
        for i in 0..ROWS {
            if done < cols {
                even[i] = even[i].add(term(i, cols - V::LANES).only_last(cols - done));
            }
            even[i] = even[i].add(odd[i]);
        }
        even
    }
}
