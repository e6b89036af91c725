//! Cuts an iteration space into tiles.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::{Array, Result};

use crate::simd::LINE_BYTES;
use crate::tile::{Extent, Tile};
use crate::walk::{Walk, points};

pub type Tiles = SmallVec<[Tile; 6]>;

/// Arrays of this size are unlikely to be in the core's own caches.
pub const FAR_BYTES: usize = 512 << 10;
/// Tiles smaller than this cost more to set up than to compute.
pub const TINY_TILE: usize = 128;
/// A transposed operand is read in runs of at least this many elements.
const TRANSPOSED_RUN: usize = 64;
const LONG_ROW: usize = 512;

/// An iteration space with two of its dims chosen as the rows and columns of its tiles.
pub struct Space {
    pub outer: Dims,
    pub rows: Dim,
    pub cols: Dim,
    transposed: bool,
    /// How many of the outer dims are further apart in memory than the rows.
    beyond_rows: usize,
}

pub struct Grid {
    /// The outer dims, and one each for the blocks of rows and of columns.
    pub dims: Dims,
    /// Where those two are in `dims`.
    blocks: [usize; 2],
    pub rows: Dim,
    pub cols: Dim,
    pub tile: Extent,
}

impl Space {
    /// The columns run along the last of `axes`, and with `whole_rows` along no other.
    pub fn new(shape: &[usize], arrays: &[&Array], whole_rows: bool) -> Self {
        Self::with(shape, arrays, whole_rows, TINY_TILE)
    }

    /// A copy's tiles take less setting up than an expression's.
    pub fn of_copy(shape: &[usize], arrays: &[&Array]) -> Self {
        Self::with(shape, arrays, false, TINY_TILE / 4)
    }

    fn with(shape: &[usize], arrays: &[&Array], whole_rows: bool, least_crossing: usize) -> Self {
        let dim = |axis| Dim::of(shape, axis, arrays.iter().map(|array| array.layout()));
        let merged = shape.len().saturating_sub(usize::from(whole_rows));
        let mut outer = merge((0..merged).map(dim));
        let cols = if merged < shape.len() { Some(dim(merged)) } else { outer.pop() };
        Self::along(outer, cols.unwrap_or_else(|| Dim::unit(arrays.len())), least_crossing)
    }

    /// Takes the rows from `outer`, whose last dim is the nearest in memory. A transposed array
    /// is not read across in tiles of under `least_crossing` elements, where some dim is long.
    pub fn along(mut outer: Dims, cols: Dim, least_crossing: usize) -> Self {
        let crosses = |dim: &Dim| {
            let mut strides = dim.strides.iter().zip(&cols.strides);
            dim.size >= 8 && strides.any(|(&down, &across)| down == 1 && across.abs() > 4)
        };
        let longest = outer.iter().map(|dim| dim.size).max();
        let is_worth_a_tile =
            |&i: &usize| outer[i].size * cols.size >= least_crossing || longest < Some(TINY_TILE);
        let crossing = outer.iter().rposition(crosses).filter(is_worth_a_tile);
        let position = crossing.or_else(|| match outer.last()? {
            nearest if nearest.size * cols.size >= TINY_TILE => Some(outer.len() - 1),
            _ => (0..outer.len()).max_by_key(|&i| outer[i].size),
        });
        let rows = position.map_or_else(|| Dim::unit(cols.strides.len()), |i| outer.remove(i));
        let beyond_rows = position.filter(|_| crossing.is_none()).unwrap_or(outer.len());
        Self { outer, rows, cols, transposed: crossing.is_some(), beyond_rows }
    }

    pub fn has_long_runs(&self) -> bool {
        !self.transposed && self.cols.size >= LONG_ROW
    }

    /// Whether the tiles of a row-major array with elements of `width` are mostly whole cache lines.
    pub fn fills_lines(&self, width: usize) -> bool {
        self.has_long_runs()
            || self.cols.size >= LONG_ROW && (self.cols.size * width).is_multiple_of(LINE_BYTES)
    }

    /// The extent of tiles of about `elements`.
    pub fn tile(&self, elements: usize) -> Extent {
        let least_rows = if self.transposed { self.rows.size.min(TRANSPOSED_RUN) } else { 1 };
        let widest = (elements / least_rows).max(TRANSPOSED_RUN);
        if self.cols.size <= widest {
            return self.tile_of_whole_rows(elements.max(least_rows * self.cols.size));
        }
        let cols = self.cols.size.div_ceil(self.cols.size.div_ceil(widest));
        [least_rows, cols.next_multiple_of(TRANSPOSED_RUN).min(self.cols.size)]
    }

    pub fn tile_of_whole_rows(&self, elements: usize) -> Extent {
        // Fewer rows of a transposed operand would waste most of each cache line.
        let least = if self.transposed && self.cols.size <= 4096 { 16 } else { 1 };
        let rows = if self.rows.size == 1 { 1 } else { (elements / self.cols.size).max(least) };
        [rows.clamp(1, self.rows.size), self.cols.size]
    }

    /// Tiles follow each other in row-major order, except that `late` dims go last.
    pub fn cut(self, tile: Extent, late: impl Fn(&Dim) -> bool) -> Grid {
        let Self { outer: mut dims, rows, cols, beyond_rows, .. } = self;
        dims.sort_by_key(&late);
        let mut blocks = [usize::MAX; 2];
        for (side, dim) in [&rows, &cols].into_iter().enumerate() {
            if dim.size > tile[side] {
                let strides = dim.strides.iter().map(|stride| stride * tile[side] as isize);
                let at = match (late(dim), dims.partition_point(|d| !late(d))) {
                    (true, _) => dims.len(),
                    (false, early) if side == 0 => early.min(beyond_rows),
                    (false, early) => early,
                };
                let size = dim.size.div_ceil(tile[side]);
                dims.insert(at, Dim { size, strides: strides.collect() });
                blocks[0] = blocks[0].saturating_add(usize::from(blocks[0] >= at));
                blocks[side] = at;
            }
        }
        Grid { dims, blocks, rows, cols, tile }
    }
}

impl Grid {
    pub fn count(&self) -> usize {
        points(&self.dims)
    }

    /// How many elements of an array lie from one tile to the next, as a rule.
    pub fn step(&self, array: usize) -> isize {
        self.dims.last().map_or(0, |dim| dim.strides[array])
    }

    /// Calls `visit` with each array's part of each tile in `range`.
    #[inline]
    pub fn visit(
        &self,
        arrays: &[&Array],
        range: Range<usize>,
        mut visit: impl FnMut(&[Tile], Extent) -> Result<()>,
    ) -> Result<()> {
        let mut walk = Walk::new(&self.dims, arrays.len(), range.start);
        let mut tiles = self.first_tiles(arrays.iter().copied());
        for _ in range {
            for ((tile, array), offset) in tiles.iter_mut().zip(arrays).zip(&walk.offsets) {
                tile.start =
                    array.address().wrapping_offset(offset * array.dtype().width() as isize);
            }
            let side = |side: usize, size: usize| match walk.index.get(self.blocks[side]) {
                Some(block) => self.tile[side].min(size - block * self.tile[side]),
                None => size,
            };
            visit(&tiles, [side(0, self.rows.size), side(1, self.cols.size)])?;
            walk.advance();
        }
        Ok(())
    }

    /// As [`Grid::visit`], with tiles that follow each other along a side taken as one.
    #[inline]
    pub fn visit_joined(
        &self,
        arrays: &[&Array],
        range: Range<usize>,
        mut visit: impl FnMut(&[Tile], Extent) -> Result<()>,
    ) -> Result<()> {
        let Some((side, size)) = self.last_side() else { return self.visit(arrays, range, visit) };
        let count = self.dims[self.blocks[side]].size;
        let mut next = range.start;
        while next < range.end {
            let first = next % count;
            let end = count.min(first + range.end - next);
            self.visit(arrays, next..next + 1, |tiles, mut extent| {
                extent[side] = size.min(end * self.tile[side]) - first * self.tile[side];
                visit(tiles, extent)
            })?;
            next += end - first;
        }
        Ok(())
    }

    /// As [`Grid::visit`], with the first of each series of tiles that have one extent and lie a
    /// [`Grid::step`] apart, and their number.
    #[inline]
    pub fn visit_series(
        &self,
        arrays: &[&Array],
        range: Range<usize>,
        mut visit: impl FnMut(&[Tile], Extent, usize),
    ) -> Result<()> {
        let count = self.dims.last().map_or(1, |dim| dim.size);
        let whole = self.last_side().map_or(count, |(side, size)| size / self.tile[side]);
        let mut next = range.start;
        while next < range.end {
            let length = whole.saturating_sub(next % count).clamp(1, range.end - next);
            self.visit(arrays, next..next + 1, |tiles, extent| {
                visit(tiles, extent, length);
                Ok(())
            })?;
            next += length;
        }
        Ok(())
    }

    /// The side along which tiles follow each other, if any, and its size.
    fn last_side(&self) -> Option<(usize, usize)> {
        let side = self.blocks.iter().position(|&at| Some(at) == self.dims.len().checked_sub(1))?;
        Some((side, [&self.rows, &self.cols][side].size))
    }

    #[inline(always)]
    pub fn first_tiles<'a>(&self, arrays: impl IntoIterator<Item = &'a Array>) -> Tiles {
        let mut tiles = Tiles::new();
        arrays
            .into_iter()
            .enumerate()
            .for_each(|(i, array)| tiles.push(self.tile_at(i, array.address())));
        tiles
    }

    /// Of the array at this place among the grid's.
    #[inline(always)]
    pub fn tile_at(&self, place: usize, start: *mut u8) -> Tile {
        Tile { start, row_stride: self.rows.strides[place], col_stride: self.cols.strides[place] }
    }
}
