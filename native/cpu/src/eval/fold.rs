//! Primitives that fold along rows.

use std::ops::Range;

use num_complex::{Complex32, Complex64};
use tenrec_core::DType;
use tenrec_core::expr::Fold;

use super::loops::{Call, Primitive};
use super::row_sums::{self, PLAIN, SQUARE, SQUARED_DISTANCE};
use crate::element::{Lane, by_float, by_lane, by_ordered};
use crate::extreme::{self, Extreme};
use crate::simd::{Level, prefetch_run, vectorized, with_instructions};
use crate::transpose::transpose_8x8;

/// A long row is folded in blocks of this many, which keeps sums accurate.
pub const BLOCK: usize = 4096;
/// How many running values a row has.
const WIDE: usize = 32;
/// In rows this long, folding the last few values would be most of the work.
const SHORT: Range<usize> = 8..128;
/// So many values are not in a register, and are fetched this far ahead.
const FAR_ELEMENTS: usize = 1 << 15;
const LEAD_BYTES: usize = 2048;

/// Folds each row of the argument to the one element in that row of the output. Extremes may also
/// be of narrow integers.
pub fn across(fold: Fold, lane: DType) -> Primitive {
    match fold {
        Fold::Min => by_ordered!(lane, T => extremes::<T, false>),
        Fold::Max => by_ordered!(lane, T => extremes::<T, true>),
        Fold::Sum if lane.is_integer() && lane.width() == 4 => integer_sums::<u32>,
        Fold::Sum if lane.is_integer() => integer_sums::<u64>,
        // SAFETY: each closure is only ever called as a `Primitive`.
        Fold::Sum if lane == DType::C64 => |call| unsafe { fold_rows(call, Complex32::plus) },
        // SAFETY: as above.
        Fold::Sum if lane == DType::C128 => |call| unsafe { fold_rows(call, Complex64::plus) },
        Fold::Sum => sum(Summand::Plain, lane),
        // SAFETY: as above.
        Fold::Product => by_lane!(lane, T => |call| unsafe { fold_rows(call, T::times) }),
    }
}

/// What a sum along rows of floats adds for each of them.
#[derive(Clone, Copy, PartialEq)]
pub enum Summand {
    Plain,
    Square,
    /// From the second argument, which has one number for each row.
    SquaredDistance,
}

/// As [`across`], for a sum of floats.
pub fn sum(summand: Summand, lane: DType) -> Primitive {
    by_float!(lane, T => match summand {
        // SAFETY: it is only ever called as a `Primitive`.
        Summand::Plain => |call| unsafe {
            if !row_sums::try_run::<PLAIN>(call, size_of::<T>()) {
                fold_rows(call, T::plus);
            }
        },
        // SAFETY: as above.
        Summand::Square => |call| unsafe {
            if !row_sums::try_run::<SQUARE>(call, size_of::<T>()) {
                fold_terms(call, |_| |x: T| x * x, T::plus);
            }
        },
        // SAFETY: as above.
        Summand::SquaredDistance => |call| unsafe {
            let of_row = |row| {
                let centre = *call.start::<T>(2, row);
                move |x: T| (x - centre) * (x - centre)
            };
            if !row_sums::try_run::<SQUARED_DISTANCE>(call, size_of::<T>()) {
                fold_terms(call, of_row, T::plus);
            }
        },
    })
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn fold_rows<T: Copy>(call: &Call, step: impl Fn(T, T) -> T + Copy) {
    // SAFETY: passed on from the caller.
    unsafe { fold_terms(call, |_| |x| x, step) }
}

/// The compiler finds the vectors for integers in a plain loop, and would undo any other order.
///
/// # Safety
/// As for a [`Primitive`].
unsafe fn integer_sums<T: Lane>(call: &Call) {
    // SAFETY: passed on from the caller.
    unsafe {
        if call.extent[1] < WIDE / 2 {
            return fold_rows(call, T::plus);
        }
        vectorized(
            #[inline(always)]
            |_| {
                for row in 0..call.extent[0] {
                    *call.start(0, row) =
                        call.row(1, row).iter().fold(T::ZERO, |sum, &x| sum.plus(x));
                }
            },
        );
    }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn extremes<T: Extreme, const LARGEST: bool>(call: &Call) {
    // SAFETY: passed on from the caller.
    unsafe {
        // Narrow integers are slow to turn, and quick to compare one by one.
        if call.extent[1] < extreme::SHORTEST && size_of::<T>() > 2 {
            return fold_rows(call, extreme::better::<T, LARGEST>);
        }
        with_instructions!(|simd, _level, _VECTORS| for row in 0..call.extent[0] {
            let values = call.row(1, row);
            *call.start(0, row) = T::first(T::extreme::<_, LARGEST>(simd, values, |_| ()), values);
        });
    }
}

/// `term_of` gives each row's way of making terms from its values.
///
/// # Safety
/// As for a [`Primitive`].
unsafe fn fold_terms<T: Copy, F: Fn(T) -> T + Copy>(
    call: &Call,
    term_of: impl Fn(usize) -> F + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    vectorized(
        #[inline(always)]
        |level| {
            // Several rows keep the adders and memory busier, where there are registers for them.
            // SAFETY: passed on from the caller.
            unsafe {
                match level {
                    Level::Avx2 | Level::Avx512
                        if size_of::<T>() <= 8
                            && SHORT.contains(&call.extent[1])
                            && call.extent[0] >= 8 =>
                    {
                        fold_short_rows(level, call, term_of, step)
                    }
                    Level::Avx512 if size_of::<T>() == 4 => {
                        fold_in_groups::<T, F, 4, false>(call, term_of, step)
                    }
                    Level::Avx2 if size_of::<T>() == 4 => {
                        fold_in_groups::<T, F, 3, false>(call, term_of, step)
                    }
                    Level::Avx2 if call.extent[0] * call.extent[1] >= FAR_ELEMENTS => {
                        fold_in_groups::<T, F, 1, true>(call, term_of, step)
                    }
                    _ => fold_in_groups::<T, F, 1, false>(call, term_of, step),
                }
            }
        },
    );
}

/// Takes `RUNS` rows side by side, or as many blocks of one. The rows are far apart, since memory
/// delivers several long runs faster than one. Each row's order of steps is the same in any company.
///
/// # Safety
/// As for a [`Primitive`].
#[inline(always)]
unsafe fn fold_in_groups<T: Copy, F: Fn(T) -> T + Copy, const RUNS: usize, const FETCHES: bool>(
    call: &Call,
    term_of: impl Fn(usize) -> F + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    let ([rows, cols], apart) = (call.extent, call.extent[0] / RUNS);
    let together = cols / (RUNS * BLOCK) * RUNS * BLOCK;
    // SAFETY: passed on from the caller.
    unsafe {
        for first in 0..apart {
            for start in (0..cols).step_by(BLOCK) {
                let corners = std::array::from_fn(|run| [first + run * apart, start]);
                fold_blocks::<T, F, RUNS, FETCHES>(call, corners, term_of, step);
            }
        }
        for row in RUNS * apart..rows {
            for start in (0..together).step_by(RUNS * BLOCK) {
                let corners = std::array::from_fn(|run| [row, start + run * BLOCK]);
                fold_blocks::<T, F, RUNS, FETCHES>(call, corners, term_of, step);
            }
            for start in (together..cols).step_by(BLOCK) {
                fold_blocks::<T, F, 1, FETCHES>(call, [[row, start]], term_of, step);
            }
        }
    }
}

/// Folds blocks of one length into their rows' totals, in turn.
///
/// # Safety
/// As for a [`Primitive`], which has blocks that start at these rows and columns.
#[inline(always)]
unsafe fn fold_blocks<T: Copy, F: Fn(T) -> T + Copy, const RUNS: usize, const FETCHES: bool>(
    call: &Call,
    corners: [[usize; 2]; RUNS],
    term_of: impl Fn(usize) -> F + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    let terms: [F; RUNS] = std::array::from_fn(|run| term_of(corners[run][0]));
    let mut blocks: [&[T]; RUNS] = [&[]; RUNS];
    for (block, [row, start]) in blocks.iter_mut().zip(corners) {
        // SAFETY: passed on from the caller.
        *block = &unsafe { call.row(1, row) }[start..call.extent[1].min(start + BLOCK)];
    }
    let wides = fold_wide(blocks, terms, step, FETCHES);
    for (run, [row, start]) in corners.into_iter().enumerate() {
        let part =
            fold_rest(blocks[run], wides.as_ref().map(|wides| &wides[run]), terms[run], step);
        let total = call.start::<T>(0, row);
        // SAFETY: as above.
        unsafe { *total = if start == 0 { part } else { step(*total, part) } };
    }
}

/// Folds each block's whole chunks of [`WIDE`] into one, if there are any.
#[inline(always)]
fn fold_wide<T: Copy, const ROWS: usize>(
    blocks: [&[T]; ROWS],
    terms: [impl Fn(T) -> T + Copy; ROWS],
    step: impl Fn(T, T) -> T + Copy,
    fetches: bool,
) -> Option<[[T; WIDE]; ROWS]> {
    let count = blocks[0].len() / WIDE;
    let mut wides = [*blocks[0].first_chunk()?; ROWS];
    let mut chunks: [&[[T; WIDE]]; ROWS] = [&[]; ROWS];
    for row in 0..ROWS {
        chunks[row] = &blocks[row].as_chunks().0[..count];
        wides[row] = joined(&chunks[row][0], &chunks[row][0], |x, _| terms[row](x));
    }
    for i in 1..count {
        for ((wide, chunks), term) in wides.iter_mut().zip(chunks).zip(terms) {
            if fetches {
                prefetch_run(chunks[i].as_ptr().wrapping_byte_add(LEAD_BYTES), WIDE);
            }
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
    let next = |total, &x| step(total, term(x));
    let (eights, tail) = values.as_chunks::<8>();
    if eights.is_empty() {
        return tail[1..].iter().fold(term(tail[0]), next);
    }
    // Seeing the last steps would make the compiler keep the running values in pairs, not vectors.
    let eight = std::hint::black_box(fold_eights(eights, wide, term, step));
    tail.iter().fold(last_steps(eight, step), next)
}

/// `wide` is what [`fold_wide`] made of the same values.
#[inline(always)]
fn fold_eights<T: Copy>(
    eights: &[[T; 8]],
    wide: Option<&[T; WIDE]>,
    term: impl Fn(T) -> T + Copy,
    step: impl Fn(T, T) -> T + Copy,
) -> [T; 8] {
    let (mut eight, mut rest) = (joined(&eights[0], &eights[0], |x, _| term(x)), &eights[1..]);
    if let Some(wide) = wide {
        (eight, rest) = (narrowed(wide, step), &eights[eights.len() / 4 * 4..]);
    }
    for other in rest {
        eight = joined(&eight, other, |total, x| step(total, term(x)));
    }
    eight
}

#[inline(always)]
fn narrowed<T: Copy>(wide: &[T; WIDE], step: impl Fn(T, T) -> T + Copy) -> [T; 8] {
    let half: [T; 16] = joined(&wide[..16], &wide[16..], step);
    joined(&half[..8], &half[8..], step)
}

#[inline(always)]
fn last_steps<T: Copy>([a, b, c, d, e, f, g, h]: [T; 8], step: impl Fn(T, T) -> T) -> T {
    step(step(step(a, e), step(c, g)), step(step(b, f), step(d, h)))
}

/// Takes the same steps as [`fold_blocks`], but the last ones for eight rows side by side.
///
/// # Safety
/// As for a [`Primitive`] of at least eight rows and columns, compiled for `level`.
#[inline(always)]
unsafe fn fold_short_rows<T: Copy, F: Fn(T) -> T + Copy>(
    level: Level,
    call: &Call,
    term_of: impl Fn(usize) -> F + Copy,
    step: impl Fn(T, T) -> T + Copy,
) {
    let [rows, cols] = call.extent;
    for first in (0..rows).step_by(8).map(|first| first.min(rows - 8)) {
        // SAFETY: these rows are the call's, and each has eight values.
        unsafe {
            let terms: [F; 8] = std::array::from_fn(|i| term_of(first + i));
            let starts: [*const T; 8] =
                std::array::from_fn(|i| call.start::<T>(1, first + i).cast_const());
            let eight_at = |i: usize, col: usize| &*starts[i].add(col).cast::<[T; 8]>();
            let mut eights = [*eight_at(0, 0); 8];
            let mut done = 8;
            if cols < WIDE {
                for i in 0..8 {
                    eights[i] = joined(eight_at(i, 0), eight_at(i, 0), |x, _| terms[i](x));
                }
            } else {
                done = cols / WIDE * WIDE;
                for i in 0..8 {
                    let values = std::slice::from_raw_parts(starts[i], done);
                    let [wide] = fold_wide([values], [terms[i]], step, false).expect("a wide row");
                    eights[i] = narrowed(&wide, step);
                }
            }
            for col in (done..cols / 8 * 8).step_by(8) {
                for i in 0..8 {
                    eights[i] =
                        joined(&eights[i], eight_at(i, col), |total, x| step(total, terms[i](x)));
                }
            }
            // Seeing the transposition would make the compiler take the vectors apart.
            let (eights, mut turned) = (std::hint::black_box(&eights), eights);
            let lines = std::array::from_fn(|i| eights[i].as_ptr());
            transpose_8x8(level, turned.as_mut_ptr().cast(), 8, lines);
            let mut totals = last_steps(
                *std::hint::black_box(&turned),
                #[inline(always)]
                |a, b| joined(&a, &b, step),
            );
            if cols % 8 > 0 {
                let ends = starts.map(|start| start.add(cols - 8));
                transpose_8x8(level, turned.as_mut_ptr().cast(), 8, ends);
                for column in &turned[8 - cols % 8..] {
                    let terms: [T; 8] = std::array::from_fn(|i| terms[i](column[i]));
                    totals = joined(&totals, &terms, step);
                }
            }
            (first..).zip(totals).for_each(|(row, total)| *call.start(0, row) = total);
        }
    }
}

#[inline(always)]
pub(super) fn joined<T: Copy, const N: usize>(
    a: &[T],
    b: &[T],
    step: impl Fn(T, T) -> T,
) -> [T; N] {
    let mut result = [a[0]; N];
    for (i, slot) in result.iter_mut().enumerate() {
        *slot = step(a[i], b[i]);
    }
    result
}
