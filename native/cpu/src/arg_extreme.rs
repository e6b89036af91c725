//! The position of each row's largest or smallest element. If a row has NaNs, that of the last.

use std::ops::Range;
use std::slice;

use tenrec_core::{Array, Result};

use crate::element::{Real, by_real_lane};
use crate::scratch::Scratch;
use crate::simd::vectorized;
use crate::workers::{Shared, Workers};

/// Longer rows are cut into pieces, whose winners then meet.
const PIECE: usize = 1 << 15;
/// A row is searched for the block that holds its extreme, and then only that block for where.
const BLOCK: usize = 1024;
/// How many rows that lie side by side are searched together, and how far.
const STRIP: usize = 1024;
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
        by_real_lane!(x.dtype(), T => if largest { search::<T, true> } else { search::<T, false> });
    // SAFETY: passed on from the caller.
    unsafe { search(workers, last_tie, &x, out) }
}

/// # Safety
/// As for [`run`], and the rows or the columns of `x` are contiguous.
unsafe fn search<T: Real, const LARGEST: bool>(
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

#[derive(Clone, Copy)]
pub struct Contest<const LARGEST: bool> {
    pub last_tie: bool,
}

impl<const LARGEST: bool> Contest<LARGEST> {
    /// Whether `later` takes the place of `best`.
    #[inline(always)]
    pub fn beats<T: Real>(self, later: T, best: T) -> bool {
        (if LARGEST { later > best } else { later < best })
            | self.last_tie & (later == best)
            | later.is_nan()
    }

    #[inline(always)]
    fn extreme<T: Real>(a: T, b: T) -> T {
        if LARGEST { a.larger(b) } else { a.smaller(b) }
    }

    /// # Safety
    /// Each winner has a contiguous row that reaches to the end of `along`.
    unsafe fn along_rows<T: Real>(
        self,
        first: *const T,
        stride: isize,
        along: Range<usize>,
        winners: &mut [usize],
    ) {
        vectorized(
            #[inline(always)]
            move |_| {
                for (row, winner) in winners.iter_mut().enumerate() {
                    // SAFETY: the caller vouches for the row.
                    let row = unsafe {
                        slice::from_raw_parts(
                            first.offset(row as isize * stride).add(along.start),
                            along.len(),
                        )
                    };
                    *winner = along.start
                        + match row.len() {
                            32.. => self.in_blocks::<T, 32>(row),
                            8.. => self.in_blocks::<T, 8>(row),
                            _ => self.one_by_one(row),
                        };
                }
            },
        );
    }

    #[inline(always)]
    fn one_by_one<T: Real>(self, row: &[T]) -> usize {
        let mut best = (0, row[0]);
        for (i, &value) in row.iter().enumerate().skip(1) {
            best = std::hint::select_unpredictable(self.beats(value, best.1), (i, value), best);
        }
        best.0
    }

    /// For a row of at least `LANES` elements. Its last block and last vector overlap earlier ones.
    #[inline(always)]
    fn in_blocks<T: Real, const LANES: usize>(self, row: &[T]) -> usize {
        let (mut best, mut found) = (row[0], 0..row.len().min(BLOCK));
        for start in (0..row.len()).step_by(BLOCK) {
            let block = start.min(row.len() - LANES)..row.len().min(start + BLOCK);
            let mut lanes: [T; LANES] =
                *row[block.clone()].last_chunk().expect("a block fills the lanes");
            for vector in row[block.clone()].as_chunks::<LANES>().0 {
                for i in 0..LANES {
                    lanes[i] = Self::extreme(lanes[i], vector[i]);
                }
            }
            let mut width = LANES;
            while width > 1 {
                width /= 2;
                for i in 0..width {
                    lanes[i] = Self::extreme(lanes[i], lanes[i + width]);
                }
            }
            if self.beats(lanes[0], best) {
                (best, found) = (lanes[0], block);
            }
        }
        let block = &row[found.clone()];
        if best.is_nan() {
            return found.start + block.iter().rposition(|value| value.is_nan()).unwrap_or(0);
        }
        // Reductions of integers vectorise, and have no branch to mispredict.
        let marks = block.iter().zip(0..BLOCK as u32);
        let within = if self.last_tie {
            marks.fold(0, |last, (&value, i)| last.max(if value == best { i } else { 0 }))
        } else {
            marks.fold(u32::MAX, |first, (&value, i)| {
                first.min(if value == best { i } else { u32::MAX })
            })
        };
        found.start + within as usize
    }

    /// # Safety
    /// Each winner has a row, next to the one before, that reaches to the end of `along`.
    unsafe fn across_rows<T: Real>(
        self,
        first: *const T,
        step: isize,
        along: Range<usize>,
        winners: &mut [usize],
    ) {
        let count = winners.len();
        // SAFETY: the caller vouches for these elements.
        let line = |i: usize| unsafe {
            slice::from_raw_parts(first.offset((along.start + i) as isize * step), count)
        };
        let (mut best, mut found) = ([T::ZERO; STRIP], [0u32; STRIP]);
        let (best, found) = (&mut best[..count], &mut found[..count]);
        best.copy_from_slice(line(0));
        vectorized(
            #[inline(always)]
            |_| {
                (1..along.len()).for_each(
                    #[inline(always)]
                    |i| self.challenge(line(i), i as u32, best, found),
                )
            },
        );
        winners
            .iter_mut()
            .zip(found)
            .for_each(|(winner, &mut i)| *winner = along.start + i as usize);
    }

    /// Lets each of `values` challenge its lane's best, and marks the lanes where it wins.
    #[inline(always)]
    pub fn challenge<T: Real, M: Copy>(
        self,
        values: &[T],
        mark: M,
        best: &mut [T],
        marks: &mut [M],
    ) {
        for ((&value, best), held) in values.iter().zip(best).zip(marks) {
            let wins = self.beats(value, *best);
            *best = std::hint::select_unpredictable(wins, value, *best);
            *held = std::hint::select_unpredictable(wins, mark, *held);
        }
    }
}
