//! The positions of a gather or scatter, cut into blocks that follow each other in row-major order.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::op::Indexing;
use tenrec_core::{Array, Result, invalid};

use super::indices::Coordinate;
use super::moves::{Ahead, Block, GROUP, Mover, Owner, Steps};
use crate::simd::LINE_BYTES;
use crate::tile::Tile;
use crate::walk::{Walk, points};
use crate::workers::WORTH_SHARING;

/// The operands' places in a [`Dim`]. The index arguments follow.
pub const INDEXED: usize = 0;
pub const LISTED: usize = 1;
pub const INDICES: usize = 2;

const BLOCK_INDICES: usize = 2048;
const BLOCK_BYTES: usize = 1 << 16;
pub const NEAR_BYTES: usize = 1 << 19;
/// Fewer positions than this do not repay a table of those of a block.
const FEWEST_JOINED: usize = 8 * BLOCK_INDICES;
const NANOS_PER_INDEX: f64 = 0.6;
pub const NANOS_PER_BYTE: f64 = 0.05;

#[derive(Clone)]
pub struct Space {
    /// The last three are a block's rows, its columns, and the run that one index stands for.
    dims: Dims,
    /// Each operand's address at the first position, and its element width.
    operands: SmallVec<[(*mut u8, usize); 4]>,
    coordinates: SmallVec<[Coordinate; 2]>,
}

// SAFETY: it only carries addresses; the callers of `visit` answer for races.
unsafe impl Sync for Space {}

impl Space {
    pub fn new(indexing: &Indexing, indexed: &Array, listed: &Array, indices: &[Array]) -> Self {
        let Indexing { shape, walks, .. } = indexing;
        let others = || std::iter::once(listed).chain(indices);
        let mut dims = merge((0..shape.len()).map(|axis| {
            let mut dim = Dim::of(shape, axis, others().map(Array::layout));
            dim.strides.insert(INDEXED, walks[axis].map_or(0, |own| indexed.layout().strides[own]));
            dim
        }));
        let unit = || Dim::unit(INDICES + indices.len());
        if dims.last().is_none_or(|dim| dim.strides[INDICES..].iter().any(|&stride| stride != 0)) {
            dims.push(unit());
        }
        while dims.len() < 3 {
            dims.insert(0, unit());
        }
        let operands = std::iter::once(indexed)
            .chain(others())
            .map(|array| (array.address(), array.dtype().width()));
        let coordinates = indices
            .iter()
            .enumerate()
            .map(|(i, array)| Coordinate::new(indexing, i, indexed, array));
        Self { dims, operands: operands.collect(), coordinates: coordinates.collect() }
    }

    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    pub fn run(&self) -> &Dim {
        &self.dims[self.dims.len() - 1]
    }

    pub fn coordinates(&self) -> &[Coordinate] {
        &self.coordinates
    }

    /// Of the element so far from an operand's first.
    #[inline(always)]
    pub fn address(&self, operand: usize, offset: isize) -> *mut u8 {
        let (start, width) = self.operands[operand];
        start.wrapping_offset(offset * width as isize)
    }

    pub fn width(&self) -> usize {
        self.operands[INDEXED].1
    }

    pub fn nanos(&self) -> f64 {
        let (elements, run) = (points(&self.dims) as f64, self.run().size as f64);
        let per_index = if run > 1.0 { 5.0 * NANOS_PER_INDEX } else { NANOS_PER_INDEX };
        elements / run * per_index + elements * self.width() as f64 * NANOS_PER_BYTE
    }

    /// The part whose positions along `axis` are in `range`, which may reach past the end.
    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut part = self.clone();
        let dim = &mut part.dims[axis];
        dim.size = range.end.min(dim.size) - range.start;
        for ((address, width), stride) in part.operands.iter_mut().zip(&dim.strides) {
            *address = address.wrapping_offset(stride * (range.start * *width) as isize);
        }
        part
    }

    /// The same, with the indexed elements moved to `address`.
    pub fn indexing(mut self, address: *mut u8) -> Self {
        self.operands[INDEXED].0 = address;
        self
    }

    /// The extent of a whole block along the last three dims.
    fn block_extent(&self) -> [usize; 3] {
        let size = |back: usize| self.dims[self.dims.len() - back].size;
        let elements = BLOCK_BYTES / self.width();
        let indices = (elements / size(1)).clamp(1, BLOCK_INDICES);
        [(indices / size(2)).clamp(1, size(3)), indices.min(size(2)), elements.min(size(1))]
    }

    /// The dims with a block, rather than a position, at each point.
    fn grid(&self, extent: [usize; 3]) -> Dims {
        let mut grid = self.dims.clone();
        for (dim, length) in grid.iter_mut().rev().zip(extent.into_iter().rev()) {
            dim.size = dim.size.div_ceil(length);
            dim.strides.iter_mut().for_each(|stride| *stride *= length as isize);
        }
        grid
    }

    pub fn blocks(&self) -> usize {
        let (outer, inner) = self.dims.split_at(self.dims.len() - 3);
        let along =
            inner.iter().zip(self.block_extent()).map(|(dim, length)| dim.size.div_ceil(length));
        points(outer) * along.product::<usize>()
    }

    /// The part of [`Ahead`] that is the same for every block.
    fn ahead(&self) -> Ahead {
        let [.., rows, cols, _] = &self.dims[..] else { unreachable!("there are three dims") };
        let reach =
            self.coordinates.iter().map(|each| each.size as usize * each.stride.unsigned_abs());
        let (bytes, row_step) =
            (reach.sum::<usize>() * self.width(), rows.strides[INDEXED] * self.width() as isize);
        let per_group = bytes / (cols.size / GROUP).max(1);
        let is_dense = per_group <= GROUP / 2 * LINE_BYTES && self.coordinates[0].stride > 0;
        let sweep_lines =
            if is_dense && row_step != 0 { per_group.div_ceil(LINE_BYTES) } else { 0 };
        let sweep_step = per_group.div_ceil(sweep_lines.max(1));
        Ahead {
            is_far: bytes > NEAR_BYTES,
            sweep_start: row_step,
            sweep_lines,
            sweep_step,
            ..Ahead::default()
        }
    }

    /// Whether a block is better moved as one long row, since its own have too few far elements to
    /// fetch at once.
    fn joins_rows(&self, ahead: Ahead) -> bool {
        let [.., rows, cols, run] = &self.dims[..] else { unreachable!("there are three dims") };
        let adjoin = |i: usize| rows.strides[i] == cols.strides[i] * cols.size as isize;
        run.size == 1
            && ahead.is_far
            && cols.size <= GROUP
            && rows.size >= FEWEST_JOINED / cols.size
            && (LISTED..self.operands.len()).all(adjoin)
    }

    /// An operand's part of the first block.
    fn tile(&self, operand: usize) -> Tile {
        let [.., rows, cols, _] = &self.dims[..] else { unreachable!("there are three dims") };
        let [row_stride, col_stride] = [rows, cols].map(|dim| dim.strides[operand]);
        Tile { start: self.address(operand, 0), row_stride, col_stride }
    }

    /// All the positions, with the first index argument, if they are one block or too few to share.
    pub fn only_block(&self) -> Option<Block> {
        let [rows, cols, run] = self.dims.last_chunk()?.each_ref().map(|dim| steps(dim, dim.size));
        let is_short = self.dims.len() == 3 && self.nanos() < WORTH_SHARING;
        (is_short || self.blocks() == 1).then(|| Block {
            indexed: self.address(INDEXED, 0),
            listed: self.address(LISTED, 0),
            indices: self.tile(INDICES),
            scale: self.coordinates[0].stride,
            rows,
            cols,
            run,
            owner: Owner::SOLE,
            ahead: self.ahead(),
        })
    }

    /// Moves the elements of `blocks`, in order. Stops before a block that has an index out of range.
    ///
    /// # Safety
    /// The arrays are alive, `mover` is for their width, and nothing else uses what it writes.
    pub unsafe fn visit(&self, blocks: Range<usize>, mover: Mover, owner: Owner) -> Result<()> {
        let (whole, first) = (self.block_extent(), self.dims.len() - 3);
        let (grid, inner) = (self.grid(whole), &self.dims[first..]);
        let mut walk = Walk::new(&grid, self.operands.len(), blocks.start);
        let mut offsets = MaybeUninit::<[i64; BLOCK_INDICES]>::uninit();
        let mut tiles: SmallVec<[Tile; 2]> =
            (INDICES..self.operands.len()).map(|operand| self.tile(operand)).collect();
        let ahead = self.ahead();
        let joins_rows = self.joins_rows(ahead);
        // Where each position of a whole block is in the indexed array, if its indices were zero.
        let places: Vec<i64> = (0..if joins_rows { whole[0] } else { 0 })
            .flat_map(|row| (0..whole[1]).map(move |col| (row, col)))
            .map(|(row, col)| {
                row as i64 * inner[0].strides[INDEXED] as i64
                    + col as i64 * inner[1].strides[INDEXED] as i64
            })
            .collect();
        for _ in blocks {
            let [rows, cols, run] = std::array::from_fn(|i| {
                steps(&inner[i], whole[i].min(inner[i].size - walk.index[first + i] * whole[i]))
            });
            let address = |operand: usize| self.address(operand, walk.offsets[operand]);
            for (operand, tile) in (INDICES..).zip(&mut tiles) {
                tile.start = address(operand);
            }
            let coordinate = &self.coordinates[0];
            let (indexed, listed) = (address(INDEXED), address(LISTED));
            let sweep_start = ahead.sweep_start
                + (walk.index[first + 1] * whole[1] / GROUP * ahead.sweep_lines * ahead.sweep_step)
                    as isize;
            let here = [LISTED, INDICES].map(|operand| walk.offsets[operand]);
            walk.advance();
            let ahead = Ahead {
                listed: walk.offsets[LISTED] - here[0],
                indices: walk.offsets[INDICES] - here[1],
                sweep_start,
                ..ahead
            };
            let block = |indices, scale| Block {
                indexed,
                listed,
                indices,
                scale,
                rows,
                cols,
                run,
                owner,
                ahead,
            };
            let (sums, count) = (offsets.as_mut_ptr().cast::<i64>(), rows.count * cols.count);
            // SAFETY: the tiles lie inside the index arguments, `offsets` holds a block, and a mover
            // only gets indices that were found to be in range.
            unsafe {
                let mut summed = block(Tile::dense(sums.cast(), cols.count), 1);
                if joins_rows {
                    sums.copy_from_nonoverlapping(places[..count].as_ptr(), count);
                    (summed.rows.count, summed.ahead.sweep_lines) = (1, 0);
                    summed.cols = Steps { count, indexed: 0, ..cols };
                } else if tiles.len() == 1
                    && mover.try_plain(&block(tiles[0], coordinate.stride), coordinate)
                {
                    continue;
                } else {
                    sums.write_bytes(0, count);
                }
                let extent = [summed.rows.count, summed.cols.count];
                let mut lists = self.coordinates.iter().zip(&tiles);
                if !lists.all(|(each, &tile)| each.add_offsets(tile, extent, sums)) {
                    return Err(invalid!("an index is out of bounds"));
                }
                mover.on_block[1](&summed);
            }
        }
        Ok(())
    }
}

fn steps(dim: &Dim, count: usize) -> Steps {
    Steps { count, indexed: dim.strides[INDEXED], listed: dim.strides[LISTED] }
}
