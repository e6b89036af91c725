//! Steps that become one loop of AVX2 machine code, in which their results stay in registers.
//!
//! Taken one at a time, cheap steps spend most of their time on loads and stores, and memory is idle
//! during all but the first and the last. The loop gives the same numbers as they do, and they remain
//! for other processors, and for systems that refuse to run new code.

mod code;
mod formulas;
mod instructions;
mod join;
mod registers;
mod source;
mod x86;

use std::ops::Range;
use std::sync::Arc;

use code::Code;
pub use join::join;
use smallvec::SmallVec;
use x86::Cursor;

use crate::simd::LINE_BYTES;
use crate::tile::{Extent, Tile};

pub struct Loop {
    code: Arc<Code>,
    /// The plan's value for each of the code's operands.
    values: SmallVec<[u16; 16]>,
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

    /// # Safety
    /// `tiles` say where the plan's values are. Each of the loop's holds `extent` valid elements in
    /// dense rows, or one in each row if it has no columns. Those that are written overlap no other.
    /// If any is streamed, [`crate::streaming::finish`] must follow.
    pub unsafe fn run(&self, tiles: &[Tile], [mut rows, mut cols]: Extent) {
        let mut own = self.values.iter().map(|&value| &tiles[usize::from(value)]);
        if rows > 1 && own.all(|tile| tile.row_stride == tile.col_stride * cols as isize) {
            (rows, cols) = (1, rows * cols);
        }
        // SAFETY: passed on from the caller, and each part is of the extent.
        unsafe {
            if self.code.streamed.is_empty() {
                return self.run_from(tiles, 0..rows, 0..cols, false);
            }
            for row in 0..rows {
                let aligned = self.first_aligned(tiles, row).unwrap_or(cols).min(cols);
                self.run_from(tiles, row..row + 1, 0..aligned, false);
                self.run_from(tiles, row..row + 1, aligned..cols, true);
            }
        }
    }

    /// # Safety
    /// As for [`Loop::run`] up to the ends of the ranges, and for [`Code::run`].
    #[inline(always)]
    unsafe fn run_from(
        &self,
        tiles: &[Tile],
        rows: Range<usize>,
        cols: Range<usize>,
        streams: bool,
    ) {
        let sweep = |cols: Range<usize>, streams| {
            if rows.is_empty() || cols.is_empty() {
                return;
            }
            let mut cursors = SmallVec::<[Cursor; 32]>::new();
            cursors.extend((0..self.values.len()).map(|i| self.cursor(tiles, i, rows.start)));
            // SAFETY: passed on from the caller.
            unsafe { self.code.run(&mut cursors, rows.len(), cols, streams) };
        };
        // A last vector that reaches back over earlier columns is quicker than single elements.
        let lanes = self.code.lanes;
        let odd = if cols.end < lanes { 0 } else { cols.len() & (lanes - 1) };
        sweep(cols.start..cols.end - odd, streams);
        if odd > 0 {
            sweep(cols.end - lanes..cols.end, false);
        }
    }

    #[inline(always)]
    fn cursor(&self, tiles: &[Tile], operand: usize, row: usize) -> Cursor {
        let (tile, width) =
            (tiles[usize::from(self.values[operand])], self.code.operands[operand].width);
        Cursor {
            start: tile.moved([row, 0], width.into()).start,
            stride: tile.row_stride * isize::from(width),
        }
    }

    /// The first column at which all the streamed operands start a cache line.
    fn first_aligned(&self, tiles: &[Tile], row: usize) -> Option<usize> {
        let mut columns = self.code.streamed.iter().map(|&i| {
            let bytes = self.cursor(tiles, i, row).start.align_offset(LINE_BYTES);
            bytes / usize::from(self.code.operands[i].width)
        });
        columns.next().filter(|&first| columns.all(|other| other == first))
    }
}
