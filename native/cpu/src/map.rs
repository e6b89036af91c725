//! Elementwise kernels.

use smallvec::SmallVec;
use tenrec_core::expr::Expr;
use tenrec_core::{Array, Result};

use crate::eval::{Access, Evaluator, Plan};
use crate::grid::Space;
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
    let arrays: SmallVec<[&Array; 6]> = args.iter().chain(outs).collect();
    let whole_rows = expr.has_rows() || outs.iter().any(|out| out.shape().last() != shape.last());
    let space = Space::new(shape, &arrays, whole_rows);
    let plan = Plan::storing(expr, &Access::all(&space), args.len());
    let elements = plan.tile_elements();
    let tile = if whole_rows { space.tile_of_whole_rows(elements) } else { space.tile(elements) };
    let grid = space.cut(tile, |_| false);
    let nanos = shape.iter().product::<usize>() as f64 * expr.cost();
    workers.ranges(grid.count(), nanos, |range| {
        // SAFETY: the plan was made for these arrays, and each tile is visited once.
        unsafe {
            let mut evaluator = Evaluator::new(&plan, &grid.first_tiles(&arrays), tile)?;
            evaluator.look_ahead(&grid, &arrays);
            grid.visit(&arrays, range, |tiles, extent| evaluator.run(tiles, extent))
        }
    })
}
