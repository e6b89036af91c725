//! Small strided matrices, and copies between them.

use std::ops::{Range, RangeInclusive};

use crate::element::by_width;
use crate::simd::{LINE_BYTES, Level, level, prefetch, vectorized};
use crate::transpose;

/// Where the elements of a tile are. Strides count elements.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub start: *mut u8,
    pub row_stride: isize,
    pub col_stride: isize,
}

/// Rows and columns.
pub type Extent = [usize; 2];

/// Rows shorter than this are not worth a vector loop each.
pub const SHORT_ROW: usize = 8;
const LONG_RUN_BYTES: usize = 128 << 10;
const STEPS_AHEAD: isize = 16;
/// Rows this long are over before `memcpy`, or the processor's fetching, gets going.
const SHORT_RUN_BYTES: RangeInclusive<usize> = LINE_BYTES..=1024;
/// Rows this long are two moves that overlap.
const TINY_RUN_BYTES: Range<usize> = 8..LINE_BYTES;
const ROWS_AHEAD: usize = 8;

impl Tile {
    pub fn dense(start: *mut u8, cols: usize) -> Self {
        Self { start, row_stride: cols as isize, col_stride: 1 }
    }

    /// The tile from `[row, col]` on, if its elements have this width.
    #[inline(always)]
    pub fn moved(self, [row, col]: Extent, width: usize) -> Self {
        let offset = row as isize * self.row_stride + col as isize * self.col_stride;
        Self { start: self.start.wrapping_offset(offset * width as isize), ..self }
    }

    fn transposed(self) -> Self {
        Self { row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    #[inline(always)]
    pub fn at<T>(self, row: usize, col: usize) -> *mut T {
        self.start
            .cast::<T>()
            .wrapping_offset(row as isize * self.row_stride + col as isize * self.col_stride)
    }
}

/// Copies elements of `width` bytes.
///
/// # Safety
/// Every element of `from` is readable. Those of `to` are writable, distinct, and not in `from`.
pub unsafe fn copy(width: usize, to: Tile, from: Tile, extent: Extent) {
    // SAFETY: passed on from the caller.
    unsafe { copy_before(width, to, from, extent, [0; 2]) }
}

/// As [`copy`], where the next tiles of `to` and of `from` are so many elements on, or zero if they
/// are near at hand. A transposition fetches those, since the processor cannot guess them.
///
/// # Safety
/// As for [`copy`].
pub unsafe fn copy_before(
    width: usize,
    to: Tile,
    from: Tile,
    [rows, cols]: Extent,
    next: [isize; 2],
) {
    let repeats = (from.col_stride, to.col_stride, to.row_stride) == (0, 1, cols as isize);
    let writes_columns = to.row_stride == 1 && to.col_stride != 1 && from.col_stride == 1;
    // SAFETY: passed on from the caller; swapping the two axes names the same elements.
    unsafe {
        by_width!(width, T => if cols < SHORT_ROW && repeats {
            repeat::<T>(to, from, [rows, cols])
        } else if (to.col_stride, from.col_stride) == (1, 1) && TINY_RUN_BYTES.contains(&(cols * width)) {
            copy_tiny_runs(width, to, from, [rows, cols])
        } else if cols < SHORT_ROW && rows > cols || writes_columns && rows >= SHORT_ROW {
            copy_as::<T>(to.transposed(), from.transposed(), [cols, rows], next)
        } else {
            copy_as::<T>(to, from, [rows, cols], next)
        })
    }
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_as<T: Copy>(to: Tile, from: Tile, [rows, cols]: Extent, next: [isize; 2]) {
    vectorized(
        #[inline(always)]
        move |level| {
            let flips = to.col_stride == 1 && from.row_stride == 1 && from.col_stride.abs() > 1;
            // SAFETY: each loop stays inside the extent, for which the caller vouches.
            unsafe {
                if flips && rows.min(cols) >= 8 {
                    return transpose::by_blocks::<T>(level, to, from, [rows, cols], next);
                }
                if (to.col_stride, from.col_stride) == (1, 1)
                    && SHORT_RUN_BYTES.contains(&(cols * size_of::<T>()))
                {
                    return copy_short_runs::<T>(to, from, [rows, cols]);
                }
                for row in 0..rows {
                    copy_line::<T>(
                        to.at(row, 0),
                        to.col_stride,
                        from.at(row, 0),
                        from.col_stride,
                        cols,
                    );
                }
            }
        },
    );
}

/// # Safety
/// As for [`copy`], for one row.
#[inline(always)]
unsafe fn copy_line<T: Copy>(
    to: *mut T,
    to_step: isize,
    from: *const T,
    from_step: isize,
    length: usize,
) {
    // SAFETY: every access is to one of the `length` elements on either side.
    unsafe {
        // A constant step lets the loop vectorise with shuffles.
        let gather = |step: isize| {
            let to = std::slice::from_raw_parts_mut(to, length);
            to.iter_mut().enumerate().for_each(|(i, slot)| *slot = *from.offset(i as isize * step));
        };
        match (to_step, from_step) {
            (1, 1) => copy_run(to.cast(), from.cast(), length * size_of::<T>()),
            (1, 0) => std::slice::from_raw_parts_mut(to, length).fill(*from),
            (1, -1) => gather(-1),
            (1, 2) => gather(2),
            (1, 3) => gather(3),
            (1, 4) => gather(4),
            // The processor does not guess at such long steps.
            _ if to_step.unsigned_abs() * size_of::<T>() > LINE_BYTES => (0..length as isize)
                .for_each(|i| {
                    prefetch(to.wrapping_offset((i + STEPS_AHEAD) * to_step));
                    *to.offset(i * to_step) = *from.offset(i * from_step);
                }),
            _ => (0..length as isize)
                .for_each(|i| *to.offset(i * to_step) = *from.offset(i * from_step)),
        }
    }
}

/// # Safety
/// As for [`copy`], with dense rows of at least a cache line.
#[inline(always)]
unsafe fn copy_short_runs<T>(to: Tile, from: Tile, [rows, cols]: Extent) {
    let bytes = cols * size_of::<T>();
    for row in 0..rows {
        for byte in (0..bytes).step_by(LINE_BYTES).map(|byte| byte.min(bytes - LINE_BYTES)) {
            let at = |tile: Tile, row| {
                tile.at::<T>(row, 0).wrapping_byte_add(byte).cast::<[u8; LINE_BYTES]>()
            };
            prefetch(at(from, row + ROWS_AHEAD));
            prefetch(at(to, row + ROWS_AHEAD));
            // SAFETY: the last piece of a row reaches back, and so stays inside it.
            unsafe { *at(to, row) = *at(from, row) };
        }
    }
}

/// # Safety
/// As for [`copy`], with dense rows of [`TINY_RUN_BYTES`].
unsafe fn copy_tiny_runs(width: usize, to: Tile, from: Tile, [rows, cols]: Extent) {
    let bytes = cols * width;
    let copy_ends = std::convert::identity(
        #[inline(always)]
        |piece: usize| {
            for row in 0..rows {
                let [to, from] = [to, from].map(|tile| tile.moved([row, 0], width).start);
                // SAFETY: the row is at least one piece long.
                unsafe {
                    to.copy_from_nonoverlapping(from, piece);
                    to.add(bytes - piece).copy_from_nonoverlapping(from.add(bytes - piece), piece);
                }
            }
        },
    );
    match bytes {
        ..=16 => copy_ends(8),
        17..=32 => copy_ends(16),
        _ => copy_ends(32),
    }
}

/// Memory delivers several runs faster than one, so a long one is copied by quarters side by side.
/// Processors with the widest vectors have a quicker `memcpy`.
///
/// # Safety
/// The runs are valid and disjoint.
#[inline(always)]
unsafe fn copy_run(to: *mut u8, from: *const u8, bytes: usize) {
    const PIECE: usize = 256;
    let is_split = bytes >= LONG_RUN_BYTES && level() < Level::Avx512;
    let quarter = if is_split { bytes / (4 * PIECE) * PIECE } else { 0 };
    // SAFETY: the four quarters and the rest make up the run.
    unsafe {
        for first in (0..quarter).step_by(PIECE) {
            for start in [0, 1, 2, 3].map(|i| first + i * quarter) {
                to.add(start).copy_from_nonoverlapping(from.add(start), PIECE);
            }
        }
        to.add(4 * quarter).copy_from_nonoverlapping(from.add(4 * quarter), bytes - 4 * quarter);
    }
}

/// Fills each of the short, adjoining rows of `to` with one element. Each store overshoots its row.
///
/// # Safety
/// As for [`copy`].
unsafe fn repeat<T: Copy>(to: Tile, from: Tile, [rows, cols]: Extent) {
    let roomy = rows.saturating_sub(SHORT_ROW.div_ceil(cols));
    vectorized(
        #[inline(always)]
        move |_| {
            // SAFETY: the rows that are overshot are inside the tile, and are filled afterwards.
            unsafe {
                for row in 0..roomy {
                    *to.at::<T>(row, 0).cast() = [*from.at::<T>(row, 0); SHORT_ROW];
                }
                for row in roomy..rows {
                    copy_line::<T>(to.at(row, 0), 1, from.at(row, 0), 0, cols);
                }
            }
        },
    );
}
