//! Elementwise kernels.

use smallvec::SmallVec;
use tenrec_core::expr::Expr;
use tenrec_core::layout::Strides;
use tenrec_core::{Array, Memo, Result};

use crate::eval::{Access, Evaluator, Plan};
use crate::grid::{Grid, Space};
use crate::workers::Workers;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    expr: &Expr,
    shape: &[usize],
    args: &[Array],
    outs: &[Array],
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { Prepared::new(expr, shape, args, outs).run(workers, args, outs) }
}

/// Preparing a small kernel takes longer than running it, so a program does that once.
///
/// # Safety
/// As for [`tenrec_core::Device::relaunch`].
pub unsafe fn rerun(
    workers: &Workers,
    expr: &Expr,
    shape: &[usize],
    args: &[Array],
    outs: &[Array],
    memo: &Memo,
) -> Result<()> {
    let strides = || args.iter().map(|arg| &arg.layout().strides);
    let kept = memo.get_or_init(|| {
        Box::new((Prepared::new(expr, shape, args, outs), strides().cloned().collect::<Vec<_>>()))
    });
    // SAFETY: passed on from the caller; the specs are the same each time, and so are the strides.
    unsafe {
        match kept.downcast_ref::<(Prepared, Vec<Strides>)>() {
            Some((prepared, first)) if strides().eq(first) => prepared.run(workers, args, outs),
            _ => run(workers, expr, shape, args, outs),
        }
    }
}

/// All that follows from the kernel and the specs and strides of its arrays.
struct Prepared {
    plan: Plan,
    grid: Grid,
    nanos: f64,
}

impl Prepared {
    #[inline(always)]
    fn new(expr: &Expr, shape: &[usize], args: &[Array], outs: &[Array]) -> Self {
        let arrays: SmallVec<[&Array; 6]> = args.iter().chain(outs).collect();
        let whole_rows =
            expr.has_rows() || outs.iter().any(|out| out.shape().last() != shape.last());
        let space = Space::new(shape, &arrays, whole_rows);
        let plan = Plan::storing(expr, &Access::all(&space), args.len());
        let elements = plan.tile_elements();
        let tile =
            if whole_rows { space.tile_of_whole_rows(elements) } else { space.tile(elements) };
        let nanos = shape.iter().product::<usize>() as f64 * expr.cost();
        Self { plan, grid: space.cut(tile, |_| false), nanos }
    }

    /// # Safety
    /// As for [`run`], with arrays like those that it was prepared for.
    unsafe fn run(&self, workers: &Workers, args: &[Array], outs: &[Array]) -> Result<()> {
        let (Self { plan, grid, nanos }, arrays) =
            (self, args.iter().chain(outs).collect::<SmallVec<[_; 6]>>());
        workers.ranges(grid.count(), *nanos, |range| {
            // SAFETY: the plan was made for such arrays, and each tile is visited once.
            unsafe {
                let mut evaluator = Evaluator::new(plan, &grid.first_tiles(&arrays), grid.tile)?;
                evaluator.look_ahead(grid, &arrays);
                grid.visit(&arrays, range, |tiles, extent| evaluator.run(tiles, extent))
            }
        })
    }
}
