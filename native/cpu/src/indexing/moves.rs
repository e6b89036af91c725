//! The loops that move or add a block's elements, once its indices are known to be in range.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;

use bytemuck::Zeroable;
use tenrec_core::{DType, Result};

use super::actions::Action;
use super::indices::Coordinate;
use super::runs;
use super::strips::{self, Strip};
use crate::simd::{LINE_BYTES, Level, prefetch, prefetch_run, vectorized};
use crate::streaming;
use crate::tile::Tile;

/// Single elements move in groups: these if they are near, and these if they are far.
pub const GROUP: usize = 16;
pub const FAR_GROUP: usize = 128;
/// So many rows with the same indices repay going down their columns, if those are fewer or dense.
const DOWN_ROWS: usize = 8;
const DOWN_COLS: usize = 24;

/// One axis of a block. Strides count elements.
#[derive(Clone, Copy)]
pub struct Steps {
    pub count: usize,
    pub indexed: isize,
    pub listed: isize,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub indexed: *mut u8,
    pub listed: *mut u8,
    /// Its rows are contiguous. An index moves `scale` elements through the indexed array.
    pub indices: Tile,
    pub scale: isize,
    pub rows: Steps,
    pub cols: Steps,
    pub run: Steps,
    pub owner: Owner,
    pub ahead: Ahead,
}

/// What to prefetch while single elements move.
#[derive(Clone, Copy, Default)]
pub struct Ahead {
    /// Elements from this block to the next.
    pub listed: isize,
    pub indices: isize,
    /// Whether the indices reach further than a core's cache holds, so each element is fetched.
    pub is_far: bool,
    /// If not, the next row of the indexed array is swept: from this many bytes past the row's
    /// own start, in so many steps of so many bytes for each group of columns.
    pub sweep_start: isize,
    pub sweep_lines: usize,
    pub sweep_step: usize,
}

/// One of several tasks that all see every index. Each applies the runs that start in its pages.
#[derive(Clone, Copy)]
pub struct Owner {
    pub seat: usize,
    pub seats: usize,
}

impl Owner {
    pub const SOLE: Self = Self { seat: 0, seats: 1 };

    /// Pages are dealt out by a hash, so that a popular part of the target is shared too.
    #[inline(always)]
    pub fn owns<T>(self, element: *mut T) -> bool {
        let hash = ((element.addr() >> 12) as u32).wrapping_mul(0x9E37_79B9);
        (u64::from(hash) * self.seats as u64) >> 32 == self.seat as u64
    }
}

/// An [`Action`]'s loops, for indices of 32 and of 64 bits.
#[derive(Clone, Copy)]
pub struct Mover {
    pub on_block: [unsafe fn(&Block); 2],
    pub on_strip: [unsafe fn(&Strip) -> Result<()>; 2],
}

impl Mover {
    pub fn of<A: Action>() -> Self {
        Self {
            on_block: [apply::<A, i32>, apply::<A, i64>],
            on_strip: [strips::apply::<A, i32>, strips::apply::<A, i64>],
        }
    }

    /// Moves the block if its indices, those of `coordinate`, are plain, and says whether they were.
    ///
    /// # Safety
    /// As for [`apply`], but the indices may have any values and layout.
    #[inline(always)]
    pub unsafe fn try_plain(&self, block: &Block, coordinate: &Coordinate) -> bool {
        // SAFETY: passed on from the caller, and plain indices are in range.
        unsafe {
            let is_plain = coordinate.is_plain(block.indices, [block.rows.count, block.cols.count]);
            if is_plain {
                self.on_block[usize::from(coordinate.dtype != DType::S32)](block);
            }
            is_plain
        }
    }
}

/// One row of a block.
pub struct Row<T, I> {
    indexed: *mut T,
    listed: *mut T,
    indices: *const I,
}

impl Block {
    #[inline(always)]
    pub fn row<T, I>(&self, row: usize) -> Row<T, I> {
        let row = row as isize;
        Row {
            indexed: self.indexed.cast::<T>().wrapping_offset(row * self.rows.indexed),
            listed: self.listed.cast::<T>().wrapping_offset(row * self.rows.listed),
            indices: self.indices.start.cast::<I>().wrapping_offset(row * self.indices.row_stride),
        }
    }
}

impl<T: Copy, I: Copy + Into<i64>> Row<T, I> {
    /// # Safety
    /// `col` is one of the block's columns.
    #[inline(always)]
    pub unsafe fn pair(&self, col: usize, cols: Steps, scale: isize) -> (*mut T, *mut T) {
        // SAFETY: the caller vouches for the column.
        let index = unsafe { *self.indices.add(col) }.into() as isize;
        let col = col as isize;
        (
            self.indexed.wrapping_offset(col * cols.indexed + index * scale),
            self.listed.wrapping_offset(col * cols.listed),
        )
    }

    /// Fetches what stands where the group at `col` does, one block later.
    #[inline(always)]
    fn fetch_next_block(&self, col: usize, cols: Steps, ahead: Ahead, with_listed: bool) {
        let listed = self.listed.wrapping_offset(col as isize * cols.listed + ahead.listed);
        let indices = self.indices.wrapping_add(col).wrapping_offset(ahead.indices);
        if with_listed {
            prefetch_run(listed, GROUP);
        }
        prefetch_run(indices, GROUP);
    }

    /// # Safety
    /// As for [`apply`], for this row. With `streams`, the listed elements adjoin from the start of
    /// a cache line, a group fills whole lines, and the code is compiled for that level.
    #[inline(always)]
    unsafe fn apply_nearby<A: Action<Element = T>>(
        &self,
        cols: Steps,
        scale: isize,
        ahead: Ahead,
        streams: Option<Level>,
    ) {
        let mut sweep = self.indexed.cast::<u8>().wrapping_offset(ahead.sweep_start);
        for start in (0..cols.count / GROUP).map(|group| group * GROUP) {
            self.fetch_next_block(start, cols, ahead, streams.is_none());
            for _ in 0..ahead.sweep_lines {
                prefetch(sweep);
                sweep = sweep.wrapping_add(ahead.sweep_step);
            }
            if let Some(level) = streams {
                // SAFETY: these are columns of the block, and make up whole lines.
                unsafe {
                    let mut group = [*self.pair(start, cols, scale).0; GROUP];
                    for (col, slot) in (start..).zip(&mut group) {
                        *slot = *self.pair(col, cols, scale).0;
                    }
                    streaming::copy_lines(level, self.listed.add(start), &group);
                }
                continue;
            }
            for start in [start, start + GROUP / 2] {
                // SAFETY: these are columns of the block.
                unsafe {
                    // A load of an index might otherwise wait for the stores before it.
                    let pairs: [_; GROUP / 2] =
                        std::array::from_fn(|i| self.pair(start + i, cols, scale));
                    pairs.into_iter().for_each(|(indexed, listed)| A::on_element(indexed, listed));
                }
            }
        }
        for col in cols.count / GROUP * GROUP..cols.count {
            // SAFETY: as above.
            unsafe {
                let (indexed, listed) = self.pair(col, cols, scale);
                A::on_element(indexed, listed);
            }
        }
    }
}

/// # Safety
/// The block describes valid elements of `A`'s type, and nothing else uses those that are written.
unsafe fn apply<A: Action, I: Copy + Into<i64>>(block: &Block) {
    let block @ Block { rows, cols, run, scale, owner, ahead, .. } = *block;
    if run.count > 1 {
        // SAFETY: passed on from the caller.
        return unsafe { runs::apply::<A, I>(block) };
    }
    let shares_indices = block.indices.row_stride == 0 && rows.indexed != 0 && owner.seats == 1;
    if shares_indices && rows.count >= DOWN_ROWS && (cols.count < DOWN_COLS || rows.indexed == 1) {
        // SAFETY: passed on from the caller.
        return unsafe { apply_down_columns::<A, I>(block) };
    }
    // Constant strides make the commonest loop a load, a load and a store.
    let adjacent = (scale, cols.indexed, cols.listed) == (1, 0, 1);
    let mut unowned = [A::Element::zeroed(); GROUP];
    for row in 0..rows.count {
        let row = block.row::<A::Element, I>(row);
        // SAFETY: every loop stays among the block's columns.
        unsafe {
            if ahead.is_far || owner.seats > 1 {
                let mut places = [const { MaybeUninit::uninit() }; FAR_GROUP];
                for start in (0..cols.count).step_by(FAR_GROUP) {
                    let places = &mut places[..FAR_GROUP.min(cols.count - start)];
                    for (col, place) in (start..).zip(places.iter_mut()) {
                        let (mut indexed, _) = row.pair(col, cols, scale);
                        if owner.seats > 1 {
                            indexed = select_unpredictable(
                                owner.owns(indexed),
                                indexed,
                                &raw mut unowned[col % GROUP],
                            );
                        }
                        prefetch(*place.write(indexed));
                    }
                    (start..start + places.len())
                        .step_by(GROUP)
                        .for_each(|col| row.fetch_next_block(col, cols, ahead, true));
                    for (col, place) in (start as isize..).zip(places) {
                        A::on_element(place.assume_init(), row.listed.offset(col * cols.listed));
                    }
                }
            } else if !adjacent {
                row.apply_nearby::<A>(cols, scale, ahead, None);
            } else if const { A::STREAMS && GROUP * size_of::<A::Element>() >= LINE_BYTES }
                && row.listed.addr().is_multiple_of(LINE_BYTES)
            {
                vectorized(
                    #[inline(always)]
                    |level| {
                        row.apply_nearby::<A>(
                            Steps { indexed: 0, listed: 1, ..cols },
                            1,
                            ahead,
                            Some(level),
                        )
                    },
                );
            } else {
                row.apply_nearby::<A>(Steps { indexed: 0, listed: 1, ..cols }, 1, ahead, None);
            }
        }
    }
}

/// Takes a few columns at a time through all the rows, with their offsets in registers.
///
/// # Safety
/// As for [`apply`], with one owner, and rows that have the same indices and do not meet.
#[inline(never)]
unsafe fn apply_down_columns<A: Action, I: Copy + Into<i64>>(block: Block) {
    let (Block { rows, cols, scale, .. }, first) = (block, block.row::<A::Element, I>(0));
    let mut done = 0;
    macro_rules! by {
        ($($together:literal)+) => {$(
            while cols.count - done >= $together {
                // SAFETY: these are columns of the block, in each of its rows.
                unsafe {
                    let pairs: [_; $together] = std::array::from_fn(|i| first.pair(done + i, cols, scale));
                    for row in 0..rows.count as isize {
                        for (indexed, listed) in pairs {
                            A::on_element(indexed.offset(row * rows.indexed), listed.offset(row * rows.listed));
                        }
                    }
                }
                done += $together;
            }
        )+};
    }
    by!(4 2 1);
}
