//! Primitives that fold down columns.

use tenrec_core::DType;
use tenrec_core::expr::Fold;

use super::fold::joined;
use super::loops::{Call, Primitive};
use crate::element::{Lane, Real, by_lane, by_narrow, by_real_lane};
use crate::simd::{LINE_BYTES, vectorized};

/// The totals of rows up to this long stay in registers, a strip at a time.
const NARROW_BYTES: usize = 512;
/// Whether strips are folded in trees of sixteen rows, or of four. The compiler would take a deep tree of
/// comparisons that heed NaN apart into narrow vectors.
const DEEP: bool = true;
const SHALLOW: bool = false;

/// Folds each element of the argument into the output, whose rows may all be the same one.
/// Extremes may also be of narrow integers.
pub fn primitive(fold: Fold, lane: DType) -> Primitive {
    // SAFETY: each closure is only ever called as a `Primitive`.
    unsafe {
        match fold {
            Fold::Sum => by_lane!(lane, T => |call| accumulate::<_, DEEP>(call, T::plus)),
            Fold::Product => by_lane!(lane, T => |call| accumulate::<_, DEEP>(call, T::times)),
            Fold::Min if lane.is_narrow_integer() => {
                by_narrow!(lane, T => |call| accumulate::<_, DEEP>(call, T::min))
            }
            Fold::Max if lane.is_narrow_integer() => {
                by_narrow!(lane, T => |call| accumulate::<_, DEEP>(call, T::max))
            }
            Fold::Min => {
                by_real_lane!(lane, T => |call| accumulate::<_, SHALLOW>(call, T::smaller))
            }
            Fold::Max => by_real_lane!(lane, T => |call| accumulate::<_, SHALLOW>(call, T::larger)),
        }
    }
}

/// How many rows of this length it can add to one, with no total rounded more than about 20 times.
pub fn most_rows(cols: usize, width: usize) -> usize {
    if is_narrow(cols, width) { 256 } else { 64 }
}

fn is_narrow(cols: usize, width: usize) -> bool {
    cols * width.max(size_of::<f32>()) <= NARROW_BYTES
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn accumulate<T: Lane, const IS_DEEP: bool>(call: &Call, step: impl Fn(T, T) -> T + Copy) {
    let ([rows, cols], is_one_row) = (call.extent, call.tiles[0].row_stride == 0);
    // If the compiler saw that a total may stay as it is, it would use masked stores, which are slow.
    let zero = std::hint::black_box(T::ZERO);
    vectorized(
        #[inline(always)]
        // SAFETY: passed on from the caller.
        |_| unsafe {
            let mut done = 0;
            if is_one_row && is_narrow(cols, size_of::<T>()) {
                let first = if size_of::<T>() <= 4 {
                    in_strips::<T, 16, IS_DEEP>(call, 0, step)
                } else {
                    0
                };
                let first = in_strips::<T, 8, IS_DEEP>(call, first, step);
                let first = in_strips::<T, 4, IS_DEEP>(call, first, step);
                in_strips::<T, 1, IS_DEEP>(call, first, step);
                done = rows / 16 * 16;
            }
            // Rows that all go to one are taken four at a time, which spares most loads and stores.
            // Deep folds take rows that are far apart, which memory delivers faster. The others keep
            // their order, since the first of equal extremes must win.
            let fours = if is_one_row { (rows - done) / 4 } else { 0 };
            let [advance, apart] = if IS_DEEP { [1, fours] } else { [4, 1] };
            for first in (0..fours).map(|four| done + four * advance) {
                let (totals, [a, b, c, d]) =
                    (call.out_row::<T>(0), [0, 1, 2, 3].map(|i| call.row(1, first + i * apart)));
                for ((((total, &a), &b), &c), &d) in totals.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    *total = step(*total, step(step(a, b), step(c, d)));
                }
            }
            for row in done + 4 * fours..rows {
                for (total, &x) in call.out_row::<T>(row).iter_mut().zip(call.row(1, row)) {
                    *total = step(*total, x).minus(zero);
                }
            }
        },
    );
}

/// Folds each whole sixteen rows, in as many strips of `N` columns as there are from `first` on.
/// Returns where those end.
///
/// # Safety
/// As for a [`Primitive`] whose output is one row.
#[inline(always)]
unsafe fn in_strips<T: Lane, const N: usize, const IS_DEEP: bool>(
    call: &Call,
    first: usize,
    step: impl Fn(T, T) -> T + Copy,
) -> usize {
    let ([rows, cols], stride) = (call.extent, call.tiles[1].row_stride);
    let end = cols - (cols - first) % N;
    let join = std::convert::identity(
        #[inline(always)]
        |a: [T; N], b: [T; N]| joined::<T, N>(&a, &b, step),
    );
    // Going far down a strip of many would jump through memory.
    let (sixteens, has_many) = (rows / 16, (end - first) * size_of::<T>() > 2 * LINE_BYTES);
    let (bands, depth) = if has_many { (sixteens, 1) } else { (1, sixteens) };
    for band in 0..bands {
        for col in (first..end).step_by(N) {
            // SAFETY: these columns and rows are the call's.
            unsafe {
                let place = call.start::<T>(0, 0).add(col).cast::<[T; N]>();
                let mut row = call.start::<T>(1, 16 * band).add(col);
                let mut four = std::convert::identity(
                    #[inline(always)]
                    || {
                        let at = |i: isize| *row.offset(i * stride).cast::<[T; N]>();
                        let folded = join(join(at(0), at(1)), join(at(2), at(3)));
                        row = row.wrapping_offset(4 * stride);
                        folded
                    },
                );
                let mut totals = *place;
                if IS_DEEP {
                    for _ in 0..depth {
                        totals = join(totals, join(join(four(), four()), join(four(), four())));
                    }
                } else {
                    for _ in 0..4 * depth {
                        totals = join(totals, four());
                    }
                }
                *place = totals;
            }
        }
    }
    end
}
