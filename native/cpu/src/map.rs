//! Elementwise kernels.

use smallvec::SmallVec;
use tenrec_core::expr::Expr;
use tenrec_core::{Array, Bound, Result, Routine};

use crate::eval::{Access, Evaluator, Lone, Plan};
use crate::grid::{Grid, Space, Tiles};
use crate::groups::Groups;
use crate::setup::Setup;
use crate::streaming;
use crate::tile::Tile;
use crate::workers::{WORTH_SHARING, WORTH_WAKING, Workers};

/// Up to this size, cutting the work into tiles would cost more than the work.
const ONE_LINE: usize = 2048;
/// Less than this cost leaves no room for a function such as `tanh`, during which fetching pays.
const BARE_ARITHMETIC: f64 = 0.8;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    expr: &Expr,
    shape: &[usize],
    args: &[Array],
    outs: &[Array],
) -> Result<()> {
    let size = shape.iter().product::<usize>();
    let is_line =
        |array: &Array| array.size() == 1 || array.size() == size && array.layout().is_row_major();
    let is_one_line = size <= ONE_LINE
        && args.iter().chain(outs).all(is_line)
        && (shape.last() == Some(&size) || !expr.has_rows());
    // SAFETY: passed on from the caller.
    unsafe {
        if is_one_line {
            run_line(expr, size, args, outs)
        } else if let Some(groups) = groups(expr, shape, args, outs) {
            let args = groups.repeat(workers, args)?;
            Prepared::new(expr, shape, &args, outs).run(workers, &args, outs)
        } else {
            Prepared::new(expr, shape, args, outs).run(workers, args, outs)
        }
    }
}

pub fn set_up(expr: &Expr, shape: &[usize], args: &[Array], outs: &[Array]) -> Option<Setup> {
    if groups(expr, shape, args, outs).is_some() {
        return None;
    }
    let prepared = Prepared::new(expr, shape, args, outs);
    let is_brief = prepared.grid.dims.is_empty() && prepared.nanos < WORTH_SHARING;
    Some(if is_brief { Setup::Routine(prepared.into_routine()) } else { Setup::Map(prepared) })
}

fn has_whole_rows(expr: &Expr, shape: &[usize], outs: &[Array]) -> bool {
    expr.has_rows() || outs.iter().any(|out| out.shape().last() != shape.last())
}

fn groups<'a>(
    expr: &Expr,
    shape: &'a [usize],
    args: &[Array],
    outs: &[Array],
) -> Option<Groups<'a>> {
    Groups::find(shape, args.iter()).filter(|_| !has_whole_rows(expr, shape, outs))
}

/// All that follows from the kernel and the specs and strides of its arrays.
pub struct Prepared {
    plan: Plan,
    accesses: SmallVec<[Access; 6]>,
    grid: Grid,
    nanos: f64,
}

impl Prepared {
    #[inline(always)]
    fn new(expr: &Expr, shape: &[usize], args: &[Array], outs: &[Array]) -> Self {
        let arrays: SmallVec<[&Array; 6]> = args.iter().chain(outs).collect();
        let whole_rows = has_whole_rows(expr, shape, outs);
        let space = Space::new(shape, &arrays, whole_rows);
        let mut accesses = Access::all(&space, &arrays);
        let read = args
            .iter()
            .map(|arg| arg.layout().without_broadcast().size() * arg.dtype().width())
            .sum();
        let pays = if space.has_long_runs() { streaming::pays_for_runs } else { streaming::pays };
        for (access, out) in accesses[args.len()..].iter_mut().zip(outs) {
            access.streamed = pays(out.bytes(), read)
                && space.fills_lines(out.dtype().width())
                && access.col_stride == 1;
        }
        let cost = expr.cost();
        let is_bare = !whole_rows && cost < BARE_ARITHMETIC;
        let only_runs = is_bare && space.has_long_runs();
        if only_runs && streaming::crowds_cache(outs.iter().map(Array::bytes).sum(), read) {
            accesses.iter_mut().for_each(|access| access.far = false);
        }
        let size = shape.iter().product();
        let plan = Plan::storing(expr, &accesses, size);
        let nanos = match size as f64 * cost {
            // The cost allows for memory, but arrays this small are in the core's own cache.
            nanos if nanos < 2.0 * WORTH_SHARING && is_bare => nanos / 2.0,
            // Work that threads share in any case is cut finely enough to stop in time.
            nanos if nanos > WORTH_WAKING => nanos * expr.caution(),
            nanos => nanos,
        };
        let is_one_tile = nanos < WORTH_SHARING && plan.takes_any_tile();
        let elements = plan.tile_elements().max(if is_one_tile { size } else { 0 });
        let tile =
            if whole_rows { space.tile_of_whole_rows(elements) } else { space.tile(elements) };
        Self { plan, accesses, grid: space.cut(tile, |_| false), nanos }
    }

    /// Only for a grid of one tile.
    fn into_routine(self) -> Routine {
        let tile = |i| self.grid.tile_at(i, std::ptr::null_mut());
        match Lone::find(&self.plan, tile, [self.grid.rows.size, self.grid.cols.size]) {
            Some(lone) => Box::new(lone),
            None => Box::new(self),
        }
    }

    /// # Safety
    /// As for [`run`], with arrays like those that it was prepared for.
    pub unsafe fn run(&self, workers: &Workers, args: &[Array], outs: &[Array]) -> Result<()> {
        let Self { plan, accesses, grid, nanos } = self;
        let arrays: SmallVec<[_; 6]> = args.iter().chain(outs).collect();
        workers.ranges(grid.count(), *nanos, |range| {
            // SAFETY: the plan was made for such arrays, and each tile is visited once.
            unsafe {
                let mut evaluator =
                    Evaluator::new(plan, &grid.first_tiles(args.iter().chain(outs)), grid.tile)?;
                evaluator.look_ahead(grid, &arrays, accesses);
                let outcome = if evaluator.takes_any_tile() {
                    grid.visit_joined(&arrays, range, |tiles, extent| evaluator.run(tiles, extent))
                } else if range.len() > 1 && evaluator.takes_series() {
                    let advance = |i: usize| grid.step(i) * arrays[i].dtype().width() as isize;
                    let advances: SmallVec<[_; 6]> = (0..arrays.len()).map(advance).collect();
                    grid.visit_series(&arrays, range, |tiles, extent, count| {
                        evaluator.run_series(tiles, extent, &advances, count)
                    })
                } else {
                    grid.visit(&arrays, range, |tiles, extent| evaluator.run(tiles, extent))
                };
                if accesses.iter().any(|access| access.streamed) {
                    streaming::finish();
                }
                outcome
            }
        })
    }
}

/// Only for a grid of one tile.
impl Bound for Prepared {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let tile = |i: usize| self.grid.tile_at(i, addresses[i]);
        // SAFETY: the plan was made for such arrays, which are one tile.
        unsafe { self.plan.run_once(tile, [self.grid.rows.size, self.grid.cols.size]) }.is_ok()
    }
}

/// # Safety
/// As for [`run`], and each array is `size` adjoining elements, or one.
unsafe fn run_line(expr: &Expr, size: usize, args: &[Array], outs: &[Array]) -> Result<()> {
    let (mut tiles, mut accesses) = (Tiles::new(), SmallVec::<[Access; 6]>::new());
    for array in args.iter().chain(outs) {
        let col_stride = isize::from(array.size() > 1);
        tiles.push(Tile { start: array.address(), row_stride: 0, col_stride });
        accesses.push(Access { col_stride, ..Access::default() });
    }
    let plan = Plan::storing(expr, &accesses, size);
    // SAFETY: the plan was made for these arrays, which are one tile.
    unsafe { plan.run_once(|i| tiles[i], [1, size]) }
}
