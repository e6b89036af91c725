//! The position of each row's largest or smallest element. If a row has NaNs, that of the last.

use std::marker::PhantomData;
use std::ops::Range;
use std::slice;

use tenrec_core::{Array, Bound, Result, Routine};

use crate::contest::{Contest, STRIP};
use crate::element::by_ordered;
use crate::extreme::Extreme;
use crate::scratch::Scratch;
use crate::workers::{Shared, WORTH_SHARING, Workers};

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
    let x = if has_dense_side(x) { x.clone() } else { workers.cx.dense(x)? };
    let search =
        by_ordered!(x.dtype(), T => if largest { search::<T, true> } else { search::<T, false> });
    // SAFETY: passed on from the caller.
    unsafe { search(workers, last_tie, &x, out) }
}

pub fn routine(largest: bool, last_tie: bool, x: &Array) -> Option<Routine> {
    (has_dense_side(x) && nanos(x) < WORTH_SHARING).then(|| {
        by_ordered!(x.dtype(), T => match largest {
            true => Box::new(Rows::<T, true>::of(x, last_tie)) as Routine,
            false => Box::new(Rows::<T, false>::of(x, last_tie)),
        })
    })
}

fn has_dense_side(x: &Array) -> bool {
    let strides = &x.layout().strides;
    strides[1] == 1 || strides[0] == 1 && x.shape()[0] > 1
}

fn nanos(x: &Array) -> f64 {
    x.bytes() as f64 * NANOS_PER_BYTE + x.shape()[0] as f64 * NANOS_PER_ROW
}

/// How a matrix that [`has_dense_side`] lies.
struct Rows<T, const LARGEST: bool> {
    contest: Contest<LARGEST>,
    count: usize,
    length: usize,
    stride: isize,
    step: isize,
    element: PhantomData<fn(T)>,
}

impl<T: Extreme, const LARGEST: bool> Rows<T, LARGEST> {
    fn of(x: &Array, last_tie: bool) -> Self {
        let ([count, length], [stride, step]) =
            ([0, 1].map(|i| x.shape()[i]), [0, 1].map(|i| x.layout().strides[i]));
        Self { contest: Contest { last_tie }, count, length, stride, step, element: PhantomData }
    }

    fn lie_side_by_side(&self) -> bool {
        self.step != 1 && self.length != 1
    }

    /// # Safety
    /// Each winner has a row, from the one at `first` on, that reaches to the end of `along`.
    unsafe fn search(&self, first: *const T, along: Range<usize>, winners: &mut [usize]) {
        // SAFETY: passed on from the caller.
        unsafe {
            if !self.lie_side_by_side() {
                return self.contest.along_rows(first, self.stride, along, winners);
            }
            for (row, winners) in (0..).step_by(STRIP).zip(winners.chunks_mut(STRIP)) {
                self.contest.across_rows(first.add(row), self.step, along.clone(), winners);
            }
        }
    }
}

impl<T: Extreme, const LARGEST: bool> Bound for Rows<T, LARGEST> {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let &[x, out] = addresses else { return false };
        // SAFETY: the matrix has these rows, and the output a position for each.
        unsafe {
            let winners = slice::from_raw_parts_mut(out.cast(), self.count);
            self.search(x.cast(), 0..self.length, winners);
        }
        true
    }
}

/// # Safety
/// As for [`run`], and `x` [`has_dense_side`].
unsafe fn search<T: Extreme, const LARGEST: bool>(
    workers: &Workers,
    last_tie: bool,
    x: &Array,
    out: &Array,
) -> Result<()> {
    let matrix = Rows::<T, LARGEST>::of(x, last_tie);
    let Rows { contest, count: rows, length, stride, step, .. } = matrix;
    let start = Shared::new(x.address().cast::<T>());
    let at = |row: usize, i: usize| {
        start.get().wrapping_offset(row as isize * stride + i as isize * step)
    };
    let (group, piece) = if matrix.lie_side_by_side() { (STRIP, STRIP_PIECE) } else { (1, PIECE) };
    let (groups, pieces) = (rows.div_ceil(group), length.div_ceil(piece));
    let mut scratch =
        Scratch::new(if pieces > 1 { pieces * rows * size_of::<usize>() } else { 0 })?;
    let out = Shared::new(out.address().cast::<usize>());
    let winners = Shared::new(if pieces > 1 { scratch.address() } else { out.get() });

    workers.ranges(pieces * groups, nanos(x), |tasks| {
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
                matrix.search(at(mine.start, 0), along, winners);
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
