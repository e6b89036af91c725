//! Folds of an expression over any axes.
//!
//! Each tile of the output is a fold over a run of tiles of the expression. Where the runs are cut
//! depends on shapes alone, so sums have the same bits on any number of threads.

mod all_pairs;
mod inner_products;
mod narrow;
mod short_rows;
mod shortcut;

use std::cmp::Reverse;
use std::ops::Range;
use std::slice;

use shortcut::Shortcut;
use smallvec::SmallVec;
use tenrec_core::expr::{Expr, Fold};
use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::{Array, Bound, DType, Result, Spec};

use crate::eval::{Access, Call, Evaluator, Plan, Primitive, accumulate, fold};
use crate::grid::{Grid, Space, TINY_TILE};
use crate::scratch::Scratch;
use crate::setup::Setup;
use crate::tile::{self, Extent, Tile};
use crate::walk::points;
use crate::workers::{WORTH_SHARING, Workers};

/// How many values are added one after another before their sum moves up a level.
const RUN: usize = 64;
/// How many results are added to in turn; they should stay in the first-level cache.
const OPEN_SUMS: usize = 2048;
/// With fewer output tiles than this, runs are cut so that threads can share them.
const ENOUGH_TASKS: usize = 16;
const SHORTEST_TASK: usize = 1 << 16;
/// Bounds the time to notice a cancellation.
const LONGEST_TASK: usize = 1 << 22;
/// An array this large that is folded as it lies still gives enough tasks with such tiles.
const LARGE: usize = 1 << 21;
const LARGE_TILE: usize = 1 << 16;
/// The largest tile that is folded along its rows as it lies: a [`RUN`] of their blocks.
const LONGEST_ALONG: usize = RUN * fold::BLOCK;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    expr: &Expr,
    shape: &[usize],
    fold: Fold,
    args: &[Array],
    out: &Array,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        match Shortcut::find(expr, shape, fold, args, out) {
            Some(shortcut) => shortcut.run(workers, expr, shape, args, out),
            None => Prepared::new(expr, shape, fold, args, out).run(workers, args, out),
        }
    }
}

pub fn set_up(
    expr: &Expr,
    shape: &[usize],
    fold: Fold,
    args: &[Array],
    out: &Array,
) -> Option<Setup> {
    match Shortcut::find(expr, shape, fold, args, out) {
        Some(Shortcut::Narrow(_)) => {
            return narrow::routine(expr, shape, fold, args, out).map(Setup::Routine);
        }
        Some(_) => return None,
        None => {}
    }
    let prepared = Prepared::new(expr, shape, fold, args, out);
    Some(if prepared.is_brief() {
        Setup::Routine(Box::new(prepared))
    } else {
        Setup::Reduce(prepared)
    })
}

/// The second stage of a fold: `partials`, of the type of `out`, are folded into it.
///
/// # Safety
/// As for [`run`].
pub unsafe fn join(workers: &Workers, fold: Fold, partials: &Array, out: &Array) -> Result<()> {
    let identity = Expr::identity(partials.dtype());
    // SAFETY: passed on from the caller.
    unsafe { run(workers, &identity, partials.shape(), fold, slice::from_ref(partials), out) }
}

/// Folds `out` in so many parts. `fill` writes those one after another, or else `out` itself.
///
/// # Safety
/// `out` is row-major, nothing else uses it, and `fill` writes all that it is given.
pub unsafe fn in_parts(
    workers: &Workers,
    fold: Fold,
    count: usize,
    out: &Array,
    fill: impl FnOnce(&Array) -> Result<()>,
) -> Result<()> {
    if count == 1 {
        return fill(out);
    }
    let partials = workers.cx.allocate(&Spec::new(out.dtype(), &[count, out.size()])?)?;
    fill(&partials)?;
    // SAFETY: passed on from the caller, and `out` has one element for each column.
    unsafe { join(workers, fold, &partials, &out.flattened()) }
}

/// All that follows from the kernel and the specs and strides of its arrays.
pub struct Prepared {
    fold: Fold,
    lane: DType,
    plan: Plan,
    grid: Grid,
    /// Whether the rows and the columns of a tile are folded.
    folds: [bool; 2],
    /// How many tiles are folded into each of the output's.
    steps: usize,
    /// How many of those one task takes.
    length: usize,
    nanos: f64,
}

impl Prepared {
    #[inline(always)]
    fn new(expr: &Expr, shape: &[usize], fold: Fold, args: &[Array], out: &Array) -> Self {
        let arrays: SmallVec<[&Array; 6]> = args.iter().chain([out]).collect();
        let folded = |dim: &Dim| dim.strides[args.len()] == 0;
        let space = space(shape, &arrays);
        let size = shape.iter().product();
        let plan = Plan::keeping(expr, out.dtype(), &Access::all(&space, &arrays), size);
        let folds = [folded(&space.rows), folded(&space.cols)];
        let elements = match plan.tile_elements() {
            least if plan.is_empty() && folds[1] => {
                (size / ENOUGH_TASKS).clamp(least, LONGEST_ALONG)
            }
            _ if plan.is_empty() && size >= LARGE => LARGE_TILE,
            elements => elements,
        };
        let open = OPEN_SUMS * (size_of::<f32>() / out.dtype().width()).max(1);
        let mut tile = space.tile(if folds[1] { elements } else { elements.min(open) });
        if folds == [true, false] {
            tile[0] = (elements / tile[1])
                .max(tile[0])
                .min(space.rows.size)
                .min(accumulate::most_rows(tile[1], out.dtype().width()));
        }
        // Whole rows that are folded as they lie need no tiles.
        let has_whole_rows = folds == [false, true] && tile[1] == space.cols.size;
        if has_whole_rows
            && plan.is_empty()
            && space.outer.is_empty()
            && space.rows.strides[1..] == [1]
        {
            tile[0] = space.rows.size;
        }
        let grid = space.cut(tile, folded);
        let out_tiles = points(&grid.dims[..grid.dims.partition_point(|dim| !folded(dim))]);
        let steps = grid.count() / out_tiles;
        let work = steps * tile[0] * tile[1];
        let pieces =
            (ENOUGH_TASKS / out_tiles).min(work / SHORTEST_TASK).max(work.div_ceil(LONGEST_TASK));
        let length = steps.div_ceil(pieces);
        let nanos = size as f64 * expr.cost();
        Self { fold, lane: out.dtype(), plan, grid, folds, steps, length, nanos }
    }

    fn is_brief(&self) -> bool {
        self.folds_rows_as_they_lie() && self.nanos < WORTH_SHARING
    }

    /// Whether the one argument is the one tile, and the output has an element for each of its rows.
    fn folds_rows_as_they_lie(&self) -> bool {
        let Grid { dims, rows, .. } = &self.grid;
        let [_, out_stride] = rows.strides[..] else { return false };
        dims.is_empty()
            && self.plan.is_empty()
            && self.folds[1]
            && (rows.size == 1 || out_stride == 1)
    }

    /// # Safety
    /// As for [`run`], with arrays like those that it was prepared for.
    pub unsafe fn run(&self, workers: &Workers, args: &[Array], out: &Array) -> Result<()> {
        if self.folds_rows_as_they_lie() {
            return workers.ranges(self.grid.rows.size, self.nanos, |rows| {
                // SAFETY: passed on from the caller, and each task has other rows.
                unsafe { self.fold_rows(args[0].address(), out.address(), rows) };
                Ok(())
            });
        }
        let pieces = self.steps.div_ceil(self.length);
        // SAFETY: passed on from the caller, and every result of every piece is written.
        unsafe {
            in_parts(workers, self.fold, pieces, out, |partials| {
                self.fold_pieces(workers, args, out, partials)
            })
        }
    }

    /// # Safety
    /// It folds rows as they lie, these are the addresses of its arrays, and nothing else uses the
    /// results of the `rows`.
    #[inline(always)]
    unsafe fn fold_rows(&self, arg: *mut u8, out: *mut u8, rows: Range<usize>) {
        let [results, values] = [Tile::dense(out, 1), self.grid.tile_at(0, arg)]
            .map(|tile| tile.moved([rows.start, 0], self.lane.width()));
        let call = Call::of(results, values, [rows.len(), self.grid.cols.size]);
        // SAFETY: the one tile is the argument as it lies, and the output has an element for each row.
        unsafe { fold::across(self.fold, self.lane)(&call) };
    }

    /// # Safety
    /// As for [`Prepared::run`], and `partials` has room for `out` once for each piece.
    unsafe fn fold_pieces(
        &self,
        workers: &Workers,
        args: &[Array],
        out: &Array,
        partials: &Array,
    ) -> Result<()> {
        let &Self { fold, lane, ref plan, ref grid, folds, steps, length, nanos } = self;
        let arrays: SmallVec<[&Array; 6]> = args.iter().chain([out]).collect();
        let (tile, out_tiles, pieces) = (grid.tile, grid.count() / steps, steps.div_ceil(length));
        workers.ranges(out_tiles * pieces, nanos, |tasks| {
            // SAFETY: the plan was made for these arrays, and each task writes other results.
            unsafe {
                let mut evaluator =
                    Evaluator::new(plan, &grid.first_tiles(args.iter().chain([out])), tile)?;
                let mut total = Total::new(fold, lane, folds, tile, length)?;
                // Whole folds follow each other in the grid.
                let together = if pieces == 1 { tasks.len() } else { 1 };
                for task in tasks.step_by(together) {
                    let (piece, out_tile) = (task / out_tiles, task % out_tiles);
                    let (first, own) =
                        (out_tile * steps + piece * length, length.min(steps - piece * length));
                    let mut left = own;
                    grid.visit(&arrays, first..first + together * own, |tiles, extent| {
                        evaluator.run(tiles, extent)?;
                        total.add(evaluator.result(), extent);
                        left -= 1;
                        if left == 0 {
                            let mut to = tiles[args.len()];
                            let offset = to.start.byte_offset_from_unsigned(out.address());
                            to.start = partials.address().add(piece * out.bytes() + offset);
                            total.finish(to, extent);
                            left = own;
                        }
                        Ok(())
                    })?;
                }
            }
            Ok(())
        })
    }
}

/// Only where it folds rows as they lie.
impl Bound for Prepared {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { self.fold_rows(addresses[0], addresses[1], 0..self.grid.rows.size) };
        true
    }
}

/// Orders the axes as the largest argument has them in memory. The last array is the output.
fn space(shape: &[usize], arrays: &[&Array]) -> Space {
    let size = |i: &usize| arrays[*i].layout().without_broadcast().size();
    let largest = (0..arrays.len() - 1).max_by_key(size).unwrap_or(0);
    let dim = |axis| Dim::of(shape, axis, arrays.iter().map(|array| array.layout()));
    let mut dims: Dims = (0..shape.len()).map(dim).filter(|dim| dim.size > 1).collect();
    let distance = |dim: &Dim| {
        let own = dim.strides[largest].unsigned_abs();
        let inputs = &dim.strides[..arrays.len() - 1];
        // An axis that only other arguments have is near if one of them is dense along it.
        if own > 0 {
            2 * own
        } else if inputs.contains(&1) {
            3
        } else {
            usize::MAX
        }
    };
    dims.sort_by_key(|dim| Reverse(distance(dim)));
    let mut dims = merge(dims);
    let long = dims.iter().rposition(|dim| dim.size >= 8);
    let cols = long.or_else(|| (0..dims.len()).max_by_key(|&i| dims[i].size));
    let cols = cols.map_or_else(|| Dim::unit(arrays.len()), |i| dims.remove(i));
    // A pooling window is near but small, so its tiles are better made of neighbouring results.
    let is_kept = |dim: &Dim| dim.strides[arrays.len() - 1] != 0;
    if let Some(nearest) = dims.last()
        && is_kept(&cols)
        && nearest.size < 8
        && nearest.size * cols.size < OPEN_SUMS / 2
        && let Some(kept) = dims.iter().rposition(is_kept)
    {
        dims[kept..].rotate_left(1);
    }
    Space::along(dims, cols, TINY_TILE)
}

/// A running fold of tiles, as a cascade, so that rounding errors grow with the logarithm of its length.
struct Total {
    across: Primitive,
    into: Primitive,
    width: usize,
    /// Whether rows and columns are folded.
    folds: [bool; 2],
    /// Room for each level's result, then for one value per row.
    _scratch: Scratch,
    start: *mut u8,
    level_bytes: usize,
    /// How many values each level holds.
    counts: SmallVec<[usize; 6]>,
}

impl Total {
    fn new(fold: Fold, lane: DType, folds: [bool; 2], tile: Extent, steps: usize) -> Result<Self> {
        let [rows, cols] = Self::kept(folds, tile);
        let (width, levels) = (lane.width(), 2 + steps.ilog(RUN) as usize);
        let level_bytes = (rows * cols * width).next_multiple_of(64);
        let mut scratch = Scratch::new(levels * level_bytes + tile[0] * width + 64)?;
        Ok(Self {
            across: fold::across(fold, lane),
            into: accumulate::primitive(fold, lane),
            width,
            folds,
            start: scratch.address(),
            _scratch: scratch,
            level_bytes,
            counts: SmallVec::from_elem(0, levels),
        })
    }

    fn kept(folds: [bool; 2], extent: Extent) -> Extent {
        [0, 1].map(|side| if folds[side] { 1 } else { extent[side] })
    }

    fn level(&self, level: usize, cols: usize) -> Tile {
        Tile::dense(self.start.wrapping_add(level * self.level_bytes), cols)
    }

    /// # Safety
    /// `values` has `extent` readable elements, in dense rows.
    unsafe fn add(&mut self, mut values: Tile, mut extent: Extent) {
        let [rows, cols] = Self::kept(self.folds, extent);
        // SAFETY: the scratch has room for every level, for a value per row, and for one more.
        unsafe {
            if self.folds[1] {
                let mut line = self.level(self.counts.len(), 1);
                (self.across)(&Call::of(line, values, extent));
                if rows < extent[0] {
                    let single = Tile::dense(line.start.add(extent[0] * self.width), 1);
                    (self.across)(&Call::of(single, line, [1, extent[0]]));
                    line = single;
                }
                (values, extent) = (line, [1, rows]);
            }
            self.fold_into(0, values, extent);
            let mut level = 0;
            while self.counts[level] >= RUN && level + 1 < self.counts.len() {
                self.carry(level, level + 1, rows * cols);
                level += 1;
            }
        }
    }

    /// # Safety
    /// As for [`Total::add`].
    unsafe fn fold_into(&mut self, level: usize, mut values: Tile, [mut rows, cols]: Extent) {
        let mut sums = self.level(level, cols);
        let (fresh, down) = (self.counts[level] == 0, self.folds[0]);
        self.counts[level] += if down { rows } else { 1 };
        // SAFETY: a level has room for the kept part of a tile.
        unsafe {
            if fresh {
                let first = if down { 1 } else { rows };
                tile::copy(self.width, sums, values, [first, cols]);
                values.start =
                    values.start.wrapping_offset(values.row_stride * self.width as isize);
                rows -= first;
            }
            if down {
                sums.row_stride = 0;
            }
            if rows > 0 {
                (self.into)(&Call::of(sums, values, [rows, cols]));
            }
        }
    }

    /// # Safety
    /// Level `from` holds `size` values.
    unsafe fn carry(&mut self, from: usize, to: usize, size: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.fold_into(to, self.level(from, size), [1, size]) };
        self.counts[from] = 0;
    }

    /// Writes the result, and starts again.
    ///
    /// # Safety
    /// Something was added, and `to` has the kept part of `extent`.
    unsafe fn finish(&mut self, to: Tile, extent: Extent) {
        let [rows, cols] = Self::kept(self.folds, extent);
        let top = self.counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        // SAFETY: each level that is not empty holds the kept part of the extent.
        unsafe {
            for level in 0..top {
                if self.counts[level] > 0 {
                    self.carry(level, level + 1, rows * cols);
                }
            }
            tile::copy(self.width, to, self.level(top, cols), [rows, cols]);
        }
        self.counts[top] = 0;
    }
}
