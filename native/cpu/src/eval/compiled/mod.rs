//! Steps that become one loop of AVX2 or AVX-512 machine code, in which their results stay in registers.
//!
//! Taken one at a time, cheap steps spend most of their time on loads and stores, and memory is idle
//! during all but the first and the last. The loop gives the same numbers as they do, and they remain
//! for other processors, and for systems that refuse to run new code.

mod code;
mod formulas;
mod functions;
mod instructions;
mod join;
mod registers;
mod rows;
mod source;
mod sums;
mod writer;
mod x86;

use std::sync::Arc;

use code::Code;
pub use join::join;
use smallvec::SmallVec;
use x86::Cursor;

use crate::simd::LINE_BYTES;
use crate::tile::{Extent, Tile};

type Cursors = SmallVec<[Cursor; 16]>;

pub struct Loop {
    code: Arc<Code>,
    /// The plan's value for each of the code's operands.
    values: SmallVec<[u16; 16]>,
}

/// A loop at one of a series of tiles.
pub struct Binding<'a> {
    own: &'a Loop,
    cursors: Cursors,
    /// The bytes from where each cursor ends a tile to where it starts the next.
    jumps: SmallVec<[isize; 16]>,
    extent: Extent,
}

impl Binding<'_> {
    /// # Safety
    /// As for [`Loop::run`], on the tile at hand.
    #[inline(always)]
    pub unsafe fn run_and_advance(&mut self) {
        // SAFETY: passed on from the caller.
        unsafe { self.own.run_rows(&mut self.cursors, self.extent) };
        for (cursor, &jump) in self.cursors.iter_mut().zip(&self.jumps) {
            cursor.start = cursor.start.wrapping_offset(jump);
        }
    }
}

impl Loop {
    pub fn reads(&self) -> impl Iterator<Item = u16> {
        self.values_that(false)
    }

    pub fn writes(&self) -> impl Iterator<Item = u16> {
        self.values_that(true)
    }

    fn values_that(&self, are_written: bool) -> impl Iterator<Item = u16> {
        let pairs = self.values.iter().zip(&self.code.operands);
        pairs.filter(move |(_, operand)| operand.is_written == are_written).map(|(&value, _)| value)
    }

    /// `lead` gives the bytes from a far value to what is fetched meanwhile.
    ///
    /// # Safety
    /// `tiles` say where the plan's values are. Each of the loop's holds `extent` valid elements in
    /// dense rows, or one in each row if it has no columns. Those that are written overlap no other.
    /// If any is streamed, [`crate::streaming::finish`] must follow. Rows that are summed have the
    /// length that the loop was joined for.
    #[inline(always)]
    pub unsafe fn run(&self, tiles: &[Tile], extent: Extent, lead: impl Fn(u16) -> isize) {
        let mut cursors = Cursors::new();
        let extent = self.aim(&mut cursors, tiles, extent, lead);
        // SAFETY: passed on from the caller.
        unsafe { self.run_rows(&mut cursors, extent) }
    }

    /// As for [`Loop::run`]. `advance` gives the bytes by which a value moves from tile to tile.
    #[inline(always)]
    pub fn bind(
        &self,
        tiles: &[Tile],
        extent: Extent,
        lead: impl Fn(u16) -> isize,
        advance: impl Fn(u16) -> isize,
    ) -> Binding<'_> {
        let mut cursors = Cursors::new();
        let extent = self.aim(&mut cursors, tiles, extent, lead);
        let pairs = self.values.iter().zip(&cursors);
        let jumps =
            pairs.map(|(&value, cursor)| advance(value) - extent[0] as isize * cursor.stride);
        Binding { own: self, jumps: jumps.collect(), cursors, extent }
    }

    /// Lists a cursor for each value, and returns the extent, with rows that adjoin as one. Summed
    /// rows never do, since the loop then writes a value that has rows but no columns.
    #[inline(always)]
    fn aim(
        &self,
        cursors: &mut Cursors,
        tiles: &[Tile],
        [rows, cols]: Extent,
        lead: impl Fn(u16) -> isize,
    ) -> Extent {
        let mut adjoin = true;
        for (&value, operand) in self.values.iter().zip(&self.code.operands) {
            let Tile { start, row_stride, col_stride } = tiles[usize::from(value)];
            adjoin &= row_stride == col_stride * cols as isize;
            let lead = if operand.is_far { lead(value) } else { 0 };
            cursors.push(Cursor { start, stride: row_stride * isize::from(operand.width), lead });
        }
        if adjoin { [1, rows * cols] } else { [rows, cols] }
    }

    /// # Safety
    /// As for [`Loop::run`], with a cursor at the first row of each value.
    unsafe fn run_rows(&self, cursors: &mut [Cursor], [rows, cols]: Extent) {
        // SAFETY: passed on from the caller, and each part is of the extent.
        unsafe {
            if self.code.streamed.is_empty() && rows > 0 {
                return self.code.run(cursors, rows, 0..cols, false);
            }
            let is_whole_lines = |&i: &usize| cursors[i].stride % LINE_BYTES as isize == 0;
            let together =
                if self.code.streamed.iter().all(is_whole_lines) { rows.max(1) } else { 1 };
            for _ in 0..rows / together {
                let aligned = self.first_aligned(cursors).unwrap_or(cols).min(cols);
                if aligned > 0 {
                    self.code.run(&mut Cursors::from_slice(cursors), together, 0..aligned, false);
                }
                self.code.run(cursors, together, aligned..cols, true);
            }
        }
    }

    /// The first column at which all the streamed operands start a cache line.
    fn first_aligned(&self, cursors: &[Cursor]) -> Option<usize> {
        let mut columns = self.code.streamed.iter().map(|&i| {
            cursors[i].start.align_offset(LINE_BYTES) / usize::from(self.code.operands[i].width)
        });
        columns.next().filter(|&first| columns.all(|other| other == first))
    }
}
