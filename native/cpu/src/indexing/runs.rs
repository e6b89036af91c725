//! The loops for a block whose indices each stand for a run of elements.

use super::actions::Action;
use super::moves::{Block, FAR_GROUP};
use crate::simd::{LINE_BYTES, prefetch, prefetch_run, vectorized};
use crate::streaming;

/// How far ahead of the run being moved others are fetched.
const AHEAD_BYTES: usize = 4096;
const AHEAD_RUNS: usize = 16;

/// # Safety
/// The block describes valid elements of `A`'s type, and nothing else uses those that are written.
pub unsafe fn apply<A: Action, I: Copy + Into<i64>>(block: Block) {
    let Block { rows, cols, run, scale, owner, .. } = block;
    let adjacent = (run.indexed, run.listed) == (1, 1);
    if adjacent && owner.seats == 1 && run.count * size_of::<A::Element>() <= LINE_BYTES {
        // SAFETY: passed on from the caller.
        return unsafe { apply_to_short_runs::<A, I>(block) };
    }
    if adjacent && owner.seats == 1 && !(A::STREAMS || block.ahead.is_far) {
        // SAFETY: passed on from the caller.
        return unsafe { apply_to_near_runs::<A, I>(block) };
    }
    let bytes = if run.indexed == 1 { run.count * size_of::<A::Element>() } else { 1 };
    let ahead = (AHEAD_BYTES / bytes).clamp(1, AHEAD_RUNS);
    let is_mine = move |indexed| owner.seats == 1 || owner.owns(indexed);
    vectorized(
        #[inline(always)]
        move |level| {
            for row in 0..rows.count {
                let row = block.row::<A::Element, I>(row);
                for col in 0..cols.count {
                    // SAFETY: both columns are the block's, and each stands for a whole run.
                    unsafe {
                        let (coming, _) = row.pair((col + ahead).min(cols.count - 1), cols, scale);
                        let (indexed, listed) = row.pair(col, cols, scale);
                        if A::STREAMS && adjacent {
                            let coming = coming.cast_const().cast();
                            streaming::copy_run(
                                level,
                                listed.cast(),
                                indexed.cast(),
                                bytes,
                                coming,
                            );
                            continue;
                        }
                        if block.ahead.is_far && is_mine(coming) {
                            prefetch_run(coming.cast::<u8>(), bytes.min(AHEAD_BYTES));
                        }
                        if !is_mine(indexed) {
                            continue;
                        }
                        // A constant step lets the loop vectorise with shuffles.
                        let each = |from: isize, to: isize| {
                            for i in 0..run.count as isize {
                                A::on_element(indexed.offset(i * from), listed.offset(i * to));
                            }
                        };
                        match (run.indexed, run.listed) {
                            (1, 1) => A::on_run(indexed, listed, run.count),
                            (-1, 1) => each(-1, 1),
                            (from, to) => each(from, to),
                        }
                    }
                }
            }
        },
    );
}

/// # Safety
/// As for [`apply`], with one owner, and runs of adjacent elements that touch two cache lines at most.
unsafe fn apply_to_short_runs<A: Action, I: Copy + Into<i64>>(block: Block) {
    let Block { rows, cols, run, scale, .. } = block;
    for row in 0..rows.count {
        let row = block.row::<A::Element, I>(row);
        for start in (0..cols.count).step_by(FAR_GROUP) {
            let group = start..cols.count.min(start + FAR_GROUP);
            // SAFETY: these columns are the block's, and each stands for a whole run.
            unsafe {
                for col in group.clone().filter(|_| block.ahead.is_far) {
                    let (indexed, _) = row.pair(col, cols, scale);
                    prefetch(indexed);
                    prefetch(indexed.add(run.count - 1));
                }
                for col in group {
                    let (indexed, listed) = row.pair(col, cols, scale);
                    A::on_run(indexed, listed, run.count);
                }
            }
        }
    }
}

/// # Safety
/// As for [`apply`], with one owner, and runs of adjacent elements.
unsafe fn apply_to_near_runs<A: Action, I: Copy + Into<i64>>(block: Block) {
    let Block { rows, cols, run, scale, .. } = block;
    vectorized(
        #[inline(always)]
        move |_| {
            for row in (0..rows.count).map(|row| block.row::<A::Element, I>(row)) {
                for col in 0..cols.count {
                    // SAFETY: the column is the block's, and stands for a whole run.
                    unsafe {
                        let (indexed, listed) = row.pair(col, cols, scale);
                        A::on_run(indexed, listed, run.count);
                    }
                }
            }
        },
    );
}
