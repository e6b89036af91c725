//! The position of each row's largest or smallest element. If a row has NaNs, that of the last.

use std::slice;

use tenrec_core::{Array, Result};

use crate::contest::{Contest, STRIP};
use crate::element::by_ordered;
use crate::extreme::Extreme;
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

/// Longer rows are cut into pieces, whose winners then meet.
const PIECE: usize = 1 << 15;
/// The same for rows that lie side by side.
const STRIP_PIECE: usize = 512;
const NANOS_PER_BYTE: f64 = 0.025;
const NANOS_PER_ROW: f64 = 10.0;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    largest: bool,
    last_tie: bool,
    x: &Array,
    out: &Array,
) -> Result<()> {
    let strides = &x.layout().strides;
    let x = if strides[1] == 1 || strides[0] == 1 && x.shape()[0] > 1 {
        x.clone()
    } else {
        workers.cx.dense(x)?
    };
    let search =
        by_ordered!(x.dtype(), T => if largest { search::<T, true> } else { search::<T, false> });
    // SAFETY: passed on from the caller.
    unsafe { search(workers, last_tie, &x, out) }
}

/// # Safety
/// As for [`run`], and the rows or the columns of `x` are contiguous.
unsafe fn search<T: Extreme, const LARGEST: bool>(
    workers: &Workers,
    last_tie: bool,
    x: &Array,
    out: &Array,
) -> Result<()> {
    let (rows, length) = (x.shape()[0], x.shape()[1]);
    let (row_stride, step) = (x.layout().strides[0], x.layout().strides[1]);
    let (contest, start) = (Contest::<LARGEST> { last_tie }, Shared::new(x.address().cast::<T>()));
    let at = |row: usize, i: usize| {
        start.get().wrapping_offset(row as isize * row_stride + i as isize * step)
    };
    let (group, piece) = if step == 1 || length == 1 { (1, PIECE) } else { (STRIP, STRIP_PIECE) };
    let (groups, pieces) = (rows.div_ceil(group), length.div_ceil(piece));
    let mut scratch =
        Scratch::new(if pieces > 1 { pieces * rows * size_of::<usize>() } else { 0 })?;
    let out = Shared::new(out.address().cast::<usize>());
    let winners = Shared::new(if pieces > 1 { scratch.address() } else { out.get() });

    let nanos = x.bytes() as f64 * NANOS_PER_BYTE + rows as f64 * NANOS_PER_ROW;
    workers.ranges(pieces * groups, nanos, |tasks| {
        for number in tasks.start / groups..tasks.end.div_ceil(groups) {
            let along = number * piece..length.min((number + 1) * piece);
            let row_of = |task: usize| rows.min(task.saturating_sub(number * groups) * group);
            let mine = row_of(tasks.start)..row_of(tasks.end);
            // SAFETY: these rows and positions are inside `x`, and their winners are this task's alone.
            unsafe {
                let winners = slice::from_raw_parts_mut(
                    winners.get().add(number * rows + mine.start),
                    mine.len(),
                );
                if group == 1 {
                    contest.along_rows(at(mine.start, 0), row_stride, along, winners);
                } else {
                    for (row, winners) in mine.step_by(STRIP).zip(winners.chunks_mut(STRIP)) {
                        contest.across_rows(at(row, 0), step, along.clone(), winners);
                    }
                }
            }
        }
        Ok(())
    })?;
    if pieces == 1 {
        return Ok(());
    }
    workers.ranges(rows, (pieces * rows) as f64 * NANOS_PER_ROW, |mine| {
        for row in mine {
            // SAFETY: every winner was written above, and is a position in its row.
            unsafe {
                let entrants = (0..pieces).map(|number| *winners.get().add(number * rows + row));
                let winner = entrants.reduce(|best, i| {
                    if contest.beats(*at(row, i), *at(row, best)) { i } else { best }
                });
                *out.get().add(row) = winner.unwrap_or(0);
            }
        }
        Ok(())
    })
}
