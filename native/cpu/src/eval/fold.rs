//! Primitives that fold.

use tenrec_core::DType;
use tenrec_core::expr::Fold;

use super::loops::{Call, Primitive};
use crate::element::{Lane, Real, by_lane, by_real_lane};
use crate::simd::{Level, vectorized};

/// A long row is folded in blocks of this many, which keeps sums accurate.
const BLOCK: usize = 4096;
/// How many running values a row has.
const WIDE: usize = 32;

macro_rules! by_fold {
    ($fold:expr, $lane:expr, $loop:ident) => {
        match $fold {
            // SAFETY: each closure is only ever called as a `Primitive`.
            Fold::Sum => by_lane!($lane, T => |call| unsafe { $loop(call, T::plus) }),
            // SAFETY: as above.
            Fold::Product => by_lane!($lane, T => |call| unsafe { $loop(call, T::times) }),
            // SAFETY: as above.
            Fold::Min => by_real_lane!($lane, T => |call| unsafe { $loop(call, T::smaller) }),
            // SAFETY: as above.
            Fold::Max => by_real_lane!($lane, T => |call| unsafe { $loop(call, T::larger) }),
        }
    };
}

/// Folds each row of the argument to the one element in that row of the output.
pub fn across(fold: Fold, lane: DType) -> Primitive {
    by_fold!(fold, lane, fold_rows)
}

/// As [`across`] for a sum, of the squares of f32.
// SAFETY: the closure is only ever called as a `Primitive`.
pub const SUM_OF_SQUARES: Primitive = |call| unsafe { fold_terms(call, |x: f32| x * x, f32::plus) };

/// Folds each element of the argument into the output, whose rows may all be the same one.
pub fn into(fold: Fold, lane: DType) -> Primitive {
    by_fold!(fold, lane, accumulate)
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn fold_rows<T: Copy>(call: &Call, step: impl Fn(T, T) -> T + Copy) {
    // SAFETY: passed on from the caller.
    unsafe { fold_terms(call, |x| x, step) }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn fold_terms<T: Copy>(
    call: &Call,
    term: impl Fn(T) -> T + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    vectorized(
        #[inline(always)]
        |level| {
            // Several rows keep the adders and memory busier, where there are registers for them.
            // SAFETY: passed on from the caller.
            unsafe {
                match level {
                    Level::Avx512 if size_of::<T>() == 4 => {
                        fold_in_groups::<T, 4>(call, term, step)
                    }
                    Level::Avx2 if size_of::<T>() == 4 => fold_in_groups::<T, 2>(call, term, step),
                    _ => fold_in_groups::<T, 1>(call, term, step),
                }
            }
        },
    );
}

/// # Safety
/// As for a [`Primitive`].
#[inline(always)]
unsafe fn fold_in_groups<T: Copy, const ROWS: usize>(
    call: &Call,
    term: impl Fn(T) -> T + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    let grouped = call.extent[0] / ROWS * ROWS;
    // SAFETY: passed on from the caller.
    unsafe {
        for first in (0..grouped).step_by(ROWS) {
            fold_together::<T, ROWS>(call, first, term, step);
        }
        for row in grouped..call.extent[0] {
            fold_together::<T, 1>(call, row, term, step);
        }
    }
}

/// Each row's order of steps is the same in any company.
///
/// # Safety
/// As for a [`Primitive`], which has these rows.
#[inline(always)]
unsafe fn fold_together<T: Copy, const ROWS: usize>(
    call: &Call,
    first: usize,
    term: impl Fn(T) -> T + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    for start in (0..call.extent[1]).step_by(BLOCK) {
        let mut blocks: [&[T]; ROWS] = [&[]; ROWS];
        for (row, block) in blocks.iter_mut().enumerate() {
            // SAFETY: passed on from the caller.
            *block = &unsafe { call.row(1, first + row) }[start..call.extent[1].min(start + BLOCK)];
        }
        let wides = fold_wide(blocks, term, step);
        for (row, block) in blocks.into_iter().enumerate() {
            let part = fold_rest(block, wides.as_ref().map(|wides| &wides[row]), term, step);
            let total = call.start::<T>(0, first + row);
            // SAFETY: as above.
            unsafe { *total = if start == 0 { part } else { step(*total, part) } };
        }
    }
}

/// Folds each block's whole chunks of [`WIDE`] into one, if there are any.
#[inline(always)]
fn fold_wide<T: Copy, const ROWS: usize>(
    blocks: [&[T]; ROWS],
    term: impl Fn(T) -> T + Copy,
    step: impl Fn(T, T) -> T + Copy,
) -> Option<[[T; WIDE]; ROWS]> {
    let count = blocks[0].len() / WIDE;
    let mut wides = [*blocks[0].first_chunk()?; ROWS];
    let mut chunks: [&[[T; WIDE]]; ROWS] = [&[]; ROWS];
    for row in 0..ROWS {
        chunks[row] = &blocks[row].as_chunks().0[..count];
        wides[row] = joined(&chunks[row][0], &chunks[row][0], |x, _| term(x));
    }
    for i in 1..count {
        for (wide, chunks) in wides.iter_mut().zip(chunks) {
            *wide = joined(wide, &chunks[i], |total, x| step(total, term(x)));
        }
    }
    Some(wides)
}

#[inline(always)]
fn fold_rest<T: Copy>(
    values: &[T],
    wide: Option<&[T; WIDE]>,
    term: impl Fn(T) -> T + Copy,
    step: impl Fn(T, T) -> T + Copy,
) -> T {
    let (first_of, next) = (|x, _| term(x), |total, x| step(total, term(x)));
    let (eights, tail) = values.as_chunks::<8>();
    let Some((first, mut rest)) = eights.split_first() else {
        return tail[1..].iter().fold(term(tail[0]), |total, &x| next(total, x));
    };
    let mut eight: [T; 8] = joined(first, first, first_of);
    if let Some(wide) = wide {
        let half: [T; 16] = joined(&wide[..16], &wide[16..], step);
        (eight, rest) = (joined(&half[..8], &half[8..], step), &eights[eights.len() / 4 * 4..]);
    }
    rest.iter().for_each(
        #[inline(always)]
        |other| eight = joined(&eight, other, next),
    );
    // Seeing the last steps would make the compiler keep the running values in pairs, not vectors.
    let eight = std::hint::black_box(eight);
    let four: [T; 4] = joined(&eight[..4], &eight[4..], step);
    let total = step(step(four[0], four[2]), step(four[1], four[3]));
    tail.iter().fold(total, |total, &x| next(total, x))
}

#[inline(always)]
fn joined<T: Copy, const N: usize>(a: &[T], b: &[T], step: impl Fn(T, T) -> T) -> [T; N] {
    let mut result = [a[0]; N];
    for (i, slot) in result.iter_mut().enumerate() {
        *slot = step(a[i], b[i]);
    }
    result
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn accumulate<T: Lane>(call: &Call, step: impl Fn(T, T) -> T) {
    // If the compiler saw that a total may stay as it is, it would use masked stores, which are slow.
    let zero = std::hint::black_box(T::ZERO);
    vectorized(
        #[inline(always)]
        |_| {
            // Rows that all go to one are taken four at a time, which spares most loads and stores.
            let fours = if call.tiles[0].row_stride == 0 { call.extent[0] / 4 * 4 } else { 0 };
            for row in (0..fours).step_by(4) {
                // SAFETY: passed on from the caller.
                let (totals, [a, b, c, d]) =
                    unsafe { (call.out_row::<T>(0), [0, 1, 2, 3].map(|i| call.row(1, row + i))) };
                for ((((total, &a), &b), &c), &d) in totals.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    *total = step(*total, step(step(a, b), step(c, d)));
                }
            }
            for row in fours..call.extent[0] {
                // SAFETY: passed on from the caller.
                let (totals, values) = unsafe { (call.out_row::<T>(row), call.row(1, row)) };
                for (total, &x) in totals.iter_mut().zip(values) {
                    *total = step(*total, x).minus(zero);
                }
            }
        },
    );
}
