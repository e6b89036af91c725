//! Steps that become one loop of AVX2 or AVX-512 machine code, in which their results stay in registers.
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

use std::sync::Arc;

use code::Code;
pub use join::join;
use smallvec::SmallVec;
use x86::Cursor;

use crate::simd::LINE_BYTES;
use crate::tile::{Extent, Tile};

type Cursors = SmallVec<[Cursor; 32]>;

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

    /// `lead` gives the bytes from a far value to what is fetched meanwhile.
    ///
    /// # Safety
    /// `tiles` say where the plan's values are. Each of the loop's holds `extent` valid elements in
    /// dense rows, or one in each row if it has no columns. Those that are written overlap no other.
    /// If any is streamed, [`crate::streaming::finish`] must follow.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        tiles: &[Tile],
        [mut rows, mut cols]: Extent,
        lead: impl Fn(u16) -> isize,
    ) {
        let mut cursors = Cursors::new();
        let mut adjoin = true;
        for (&value, operand) in self.values.iter().zip(&self.code.operands) {
            let Tile { start, row_stride, col_stride } = tiles[usize::from(value)];
            adjoin &= row_stride == col_stride * cols as isize;
            let lead = if operand.is_far { lead(value) } else { 0 };
            cursors.push(Cursor { start, stride: row_stride * isize::from(operand.width), lead });
        }
        if adjoin {
            (rows, cols) = (1, rows * cols);
        }
        // SAFETY: passed on from the caller.
        unsafe { self.run_rows(&mut cursors, [rows, cols]) }
    }

    /// # Safety
    /// As for [`Loop::run`], with a cursor at the first row of each value.
    unsafe fn run_rows(&self, cursors: &mut [Cursor], [rows, cols]: Extent) {
        // SAFETY: passed on from the caller, and each part is of the extent.
        unsafe {
            if self.code.streamed.is_empty() && rows > 0 {
                return self.code.run(cursors, rows, 0..cols, false);
            }
            for _ in 0..rows {
                let aligned = self.first_aligned(cursors).unwrap_or(cols).min(cols);
                if aligned > 0 {
                    self.code.run(&mut Cursors::from_slice(cursors), 1, 0..aligned, false);
                }
                self.code.run(cursors, 1, aligned..cols, true);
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
