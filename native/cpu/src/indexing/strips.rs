//! Single elements indexed down the columns of a tall array. Each would miss the core's caches, so
//! a narrow strip of columns at a time is copied to where it fits them, and worked on there.

use tenrec_core::layout::Dim;
use tenrec_core::{DType, Result, invalid};

use super::actions::Action;
use super::indices::Coordinate;
use super::moves::Mover;
use super::space::{INDEXED, INDICES, LISTED, NEAR_BYTES, Space};
use crate::scratch::Scratch;
use crate::simd::{LINE_BYTES, Level, level, prefetch_run};
use crate::tile::{self, Extent, Tile};
use crate::walk::{Walk, points};
use crate::workers::Workers;

/// Rows are fetched this far ahead, as the processor does not guess at such long strides.
const AHEAD: usize = 8;
/// A longer strip would delay a cancellation.
const MOST_POSITIONS: usize = 1 << 23;
const MOST_LINES: usize = 8;
const LEAST_STRIPS: usize = 8;
const NANOS_PER_POSITION: f64 = 2.0;

pub struct Strips<'a> {
    space: &'a Space,
    outer: &'a [Dim],
    rows: &'a Dim,
    cols: usize,
    /// The columns of a whole strip.
    breadth: usize,
    /// Whether each strip is copied back.
    writes: bool,
}

/// The positions of one strip. Every tile has dense rows.
pub struct Strip {
    indexed: Tile,
    listed: Tile,
    indices: Tile,
    coordinate: Coordinate,
    extent: Extent,
}

impl<'a> Strips<'a> {
    pub fn find(space: &'a Space, writes: bool) -> Option<Self> {
        let ([outer @ .., rows, cols, run], [coordinate]) = (space.dims(), space.coordinates())
        else {
            return None;
        };
        let (height, width) = (coordinate.size as usize, space.width());
        // Processors with the widest vectors have at least twice the cache.
        let room = if level() == Level::Avx512 { NEAR_BYTES } else { NEAR_BYTES / 2 };
        // Wider strips waste less of the lines at their edges, which repays their slower loop only
        // in a scatter. They must be enough for threads to share.
        let widest = if writes { cols.size * width / LINE_BYTES / LEAST_STRIPS } else { 0 };
        let lines = (room / LINE_BYTES / height.max(1)).clamp(1, widest.clamp(2, MOST_LINES));
        let breadth = (LINE_BYTES << lines.ilog2()) / width;
        let suits = run.size == 1
            && cols.strides.iter().all(|&stride| stride == 1)
            && rows.strides[INDEXED] == 0
            && outer.iter().all(|dim| dim.strides[INDEXED] != 0)
            && height.saturating_mul(cols.size * width) > 2 * NEAR_BYTES
            && height * LINE_BYTES <= 2 * NEAR_BYTES
            && (height..=MOST_POSITIONS / breadth).contains(&rows.size);
        suits.then_some(Self { space, outer, rows, cols: cols.size, breadth, writes })
    }

    /// # Safety
    /// The arrays are alive, `mover` is for their type, and nothing else uses what it writes.
    pub unsafe fn run(&self, workers: &Workers, mover: Mover) -> Result<()> {
        let (coordinate, width) = (self.space.coordinates()[0], self.space.width());
        let (height, across) = (coordinate.size as usize, self.cols.div_ceil(self.breadth));
        let apply = mover.on_strip[usize::from(coordinate.dtype != DType::S32)];
        let nanos = (points(self.outer) * self.rows.size * self.cols) as f64 * NANOS_PER_POSITION;
        workers.ranges(points(self.outer) * across, nanos, |tasks| {
            let mut scratch = Scratch::new(height * self.breadth * width)?;
            let near = Tile::dense(scratch.address(), self.breadth);
            for task in tasks {
                let (offsets, first) =
                    (Walk::new(self.outer, 3, task / across).offsets, task % across * self.breadth);
                let tile = |operand: usize, row_stride| Tile {
                    start: self.space.address(operand, offsets[operand] + first as isize),
                    row_stride,
                    col_stride: 1,
                };
                let (far, cols) =
                    (tile(INDEXED, coordinate.stride), self.breadth.min(self.cols - first));
                let [listed, indices] =
                    [LISTED, INDICES].map(|operand| tile(operand, self.rows.strides[operand]));
                // SAFETY: tasks cover different columns, and the scratch fits a strip.
                unsafe {
                    tile::copy(width, near, far, [height, cols]);
                    apply(&Strip {
                        indexed: near,
                        listed,
                        indices,
                        coordinate,
                        extent: [self.rows.size, cols],
                    })?;
                    if self.writes {
                        tile::copy(width, far, near, [height, cols]);
                    }
                }
            }
            Ok(())
        })
    }
}

/// # Safety
/// The strip describes valid elements of `A`'s type, and nothing else uses those that are written.
pub unsafe fn apply<A: Action, I: Copy + Into<i64>>(strip: &Strip) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        // The loop is unrolled, with constant offsets, for narrow strips.
        match (strip.extent[1], strip.indexed.row_stride) {
            (16, 16) => apply_as::<A, I>(strip, 16, 16),
            (32, 32) => apply_as::<A, I>(strip, 32, 32),
            (cols, breadth) => apply_as::<A, I>(strip, cols, breadth),
        }
    }
}

/// # Safety
/// As for [`apply`], with the strip's columns, and the row stride of its indexed tile.
#[inline(always)]
unsafe fn apply_as<A: Action, I: Copy + Into<i64>>(
    strip: &Strip,
    cols: usize,
    breadth: isize,
) -> Result<()> {
    let &Strip { indexed, listed, indices, coordinate, extent: [rows, _] } = strip;
    for row in 0..rows {
        prefetch_run(listed.at::<A::Element>(row + AHEAD, 0), cols);
        prefetch_run(indices.at::<I>(row + AHEAD, 0), cols);
        let (listed, indices) = (listed.at::<A::Element>(row, 0), indices.at::<I>(row, 0));
        for col in 0..cols {
            // SAFETY: the position is the strip's, and its index is checked before it is used.
            unsafe {
                let mut index = (*indices.add(col)).into() as u64;
                if index >= coordinate.size {
                    index = from_end(&coordinate, index as i64)?;
                }
                let offset = index as isize * breadth + col as isize;
                A::on_element(indexed.start.cast::<A::Element>().offset(offset), listed.add(col));
            }
        }
    }
    Ok(())
}

#[cold]
fn from_end(coordinate: &Coordinate, index: i64) -> Result<u64> {
    let index = coordinate.counted_from_start(index);
    if index < coordinate.size { Ok(index) } else { Err(invalid!("an index is out of bounds")) }
}
