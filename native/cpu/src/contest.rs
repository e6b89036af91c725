//! Searches for the position of the largest or smallest element. A later NaN beats everything.

use std::hint::{black_box, select_unpredictable};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{array, slice};

use pulp::Simd;

use crate::element::Real;
use crate::extreme::{Extreme, SHORTEST, better};
use crate::simd::{Level, level, prefetch_beyond, vectorized, with_instructions};
use crate::tile::{self, Tile};

/// A row of integers, or with a NaN, is searched for the block that holds its extreme, and then only
/// that block for where.
const BLOCK: usize = 1024;
/// Searching all of a block this short takes less than guessing wrong where the search ends.
const SHORT_BLOCK: usize = 256;
/// A row of floats that fills no more vectors than this is read twice, and not narrowed down.
const SHORT_VECTORS: usize = 20;
const LANES: usize = 32;
static BITS: [u32; LANES] = {
    let (mut bits, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// How many rows that lie side by side are searched together, and how many windows.
pub const STRIP: usize = 1024;
const WINDOWS: usize = 8;
/// So many elements of short rows are turned at once.
const TURNED: usize = 2048;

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

    /// # Safety
    /// Each winner has a contiguous row that reaches to the end of `along`.
    pub unsafe fn along_rows<T: Extreme>(
        self,
        first: *const T,
        stride: isize,
        along: Range<usize>,
        winners: &mut [usize],
    ) {
        let start_of =
            |row: usize| first.wrapping_offset(row as isize * stride).wrapping_add(along.start);
        if along.len() < LANES {
            // SAFETY: the caller vouches for the rows.
            return unsafe { self.along_short_rows(start_of(0), stride, along, winners) };
        }
        let is_short =
            along.len() * size_of::<T>() <= SHORT_VECTORS * level().lanes() * size_of::<f32>();
        // SAFETY: the caller vouches for the rows.
        unsafe {
            with_instructions!(|simd, _level, _VECTORS| for (row, winner) in
                winners.iter_mut().enumerate()
            {
                let row = slice::from_raw_parts(start_of(row), along.len());
                let place =
                    if is_short { T::place::<_, LARGEST>(simd, row, self.last_tie) } else { None };
                *winner = along.start
                    + match place {
                        Some(place) => place,
                        None => self.in_blocks(simd, row),
                    };
            });
        }
    }

    /// Turns the rows, so that each has a lane of the vectors.
    ///
    /// # Safety
    /// As for [`Self::along_rows`], with `first` at the start of `along`, which is under `LANES` long.
    unsafe fn along_short_rows<T: Real>(
        self,
        first: *const T,
        stride: isize,
        along: Range<usize>,
        winners: &mut [usize],
    ) {
        let mut room = MaybeUninit::<[T; TURNED]>::uninit();
        let (length, width) = (along.len(), size_of::<T>());
        let together = STRIP.min(TURNED / length / SHORTEST * SHORTEST);
        let (turned, rows) = (
            Tile::dense(room.as_mut_ptr().cast(), together),
            Tile { start: first.cast_mut().cast(), row_stride: 1, col_stride: stride },
        );
        for (row, winners) in (0..).step_by(together).zip(winners.chunks_mut(together)) {
            // SAFETY: the caller vouches for the rows, and there is room for so many.
            unsafe {
                tile::copy(width, turned, rows.moved([0, row], width), [length, winners.len()]);
                self.across_rows(turned.start.cast::<T>(), together as isize, 0..length, winners);
            }
            winners.iter_mut().for_each(|winner| *winner += along.start);
        }
    }

    /// For a row of at least `LANES` elements. Its last block may overlap the one before.
    #[inline(always)]
    fn in_blocks<S: Simd, T: Extreme>(self, simd: S, row: &[T]) -> usize {
        if let Some((best, part)) = T::narrowed_down::<S, LARGEST>(simd, row, self.last_tie) {
            return part.start + self.position_without_branches(&row[part], best);
        }
        let (mut best, mut found) = (row[0], 0..row.len().min(BLOCK));
        for start in (0..row.len()).step_by(BLOCK) {
            let block = start.min(row.len() - LANES)..row.len().min(start + BLOCK);
            let extreme = T::extreme::<S, LARGEST>(simd, &row[block.clone()], prefetch_beyond);
            if self.beats(extreme, best) {
                (best, found) = (extreme, block);
            }
        }
        found.start + self.position(&row[found], best)
    }

    #[inline(always)]
    fn position<T: Real>(self, block: &[T], best: T) -> usize {
        if best.is_nan() {
            return block.iter().rposition(|value| value.is_nan()).unwrap_or(0);
        }
        if block.len() <= SHORT_BLOCK {
            return self.position_without_branches(block, best);
        }
        let vectors = block.len().div_ceil(LANES);
        for number in 0..vectors {
            let number = if self.last_tie { vectors - 1 - number } else { number };
            let start = (number * LANES).min(block.len() - LANES);
            let values = block[start..].first_chunk::<LANES>().expect("a block fills the lanes");
            if values.iter().fold(false, |any, &value| any | (value == best)) {
                // Knowing the bits would make the compiler treat the first lane apart.
                let (bits, mut ties) = (black_box(&BITS), 0);
                for i in 0..LANES {
                    ties |= bits[i] & u32::from(values[i] == best).wrapping_neg();
                }
                let lane = if self.last_tie { ties.ilog2() } else { ties.trailing_zeros() };
                return start + lane as usize;
            }
        }
        unreachable!("the extreme is in its block")
    }

    #[inline(always)]
    fn position_without_branches<T: Real>(self, block: &[T], best: T) -> usize {
        // Flipping the bits of positions makes the last one the least.
        let (flip, mut least) = (u32::from(self.last_tie).wrapping_neg(), [u32::MAX; SHORTEST]);
        for start in
            (0..block.len()).step_by(SHORTEST).map(|start| start.min(block.len() - SHORTEST))
        {
            let values = block[start..].first_chunk::<SHORTEST>().expect("a block fills the lanes");
            // Without this the compiler would gather each lane from several parts at once.
            black_box(());
            for i in 0..SHORTEST {
                let missed = u32::from(values[i] != best).wrapping_neg();
                least[i] = least[i].min(((start as u32 + i as u32) ^ flip) | missed);
            }
        }
        (black_box(least).into_iter().fold(u32::MAX, u32::min) ^ flip) as usize
    }

    /// # Safety
    /// Each winner has a row, next to the one before, that reaches to the end of `along`.
    pub unsafe fn across_rows<T: Real>(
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
                // A line at a time would compile to masked stores, which some processors are slow
                // at. Seeing the last line again changes nothing.
                for first in (1..along.len()).step_by(4) {
                    let marks = [0, 1, 2, 3].map(|i| (first + i).min(along.len() - 1));
                    let lines = [line(marks[0]), line(marks[1]), line(marks[2]), line(marks[3])];
                    for lane in 0..count {
                        let mut held = (best[lane], found[lane]);
                        for (line, mark) in lines.iter().zip(marks) {
                            held = self.challenged(held, line[lane], mark as u32);
                        }
                        (best[lane], found[lane]) = held;
                    }
                }
            },
        );
        winners.iter_mut().zip(found).for_each(|(winner, i)| *winner = along.start + *i as usize);
    }

    #[inline(always)]
    fn challenged<T: Real>(self, (best, held): (T, u32), value: T, mark: u32) -> (T, u32) {
        (
            better::<T, LARGEST>(best, value),
            select_unpredictable(self.beats(value, best), mark, held),
        )
    }

    /// Finds the winning tap of each of some windows that start `step` apart.
    ///
    /// # Safety
    /// Every tap of each window is readable.
    pub unsafe fn in_windows<T: Real>(
        self,
        first: *const T,
        step: isize,
        taps: &[isize],
        winners: &mut [u32],
    ) {
        vectorized(
            #[inline(always)]
            // SAFETY: passed on from the caller.
            move |_| unsafe {
                match step {
                    _ if winners.len() < WINDOWS => {
                        self.in_lanes::<T, 1>(first, step, taps, winners)
                    }
                    1 => self.in_lanes::<T, WINDOWS>(first, 1, taps, winners),
                    _ => self.in_lanes::<T, WINDOWS>(first, step, taps, winners),
                }
            },
        );
    }

    /// # Safety
    /// As for [`Self::in_windows`], with at least `N` windows.
    #[inline(always)]
    unsafe fn in_lanes<T: Real, const N: usize>(
        self,
        first: *const T,
        step: isize,
        taps: &[isize],
        winners: &mut [u32],
    ) {
        for start in (0..winners.len()).step_by(N) {
            let start = start.min(winners.len() - N);
            // SAFETY: passed on from the caller.
            let at = |lane: usize, tap: isize| unsafe {
                *first.offset((start + lane) as isize * step + tap)
            };
            let (mut best, mut marks) =
                (array::from_fn::<T, N, _>(|lane| at(lane, taps[0])), [0; N]);
            for (mark, &tap) in (1..).zip(&taps[1..]) {
                for lane in 0..N {
                    (best[lane], marks[lane]) =
                        self.challenged((best[lane], marks[lane]), at(lane, tap), mark);
                }
            }
            winners[start..][..N].copy_from_slice(&marks);
        }
    }
}
