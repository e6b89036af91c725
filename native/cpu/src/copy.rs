//! Strided copies.

use tenrec_core::layout::Dim;
use tenrec_core::{Array, Bound, Result, Routine};

use crate::grid::{FAR_BYTES, Grid, Space};
use crate::simd::LINE_BYTES;
use crate::walk::Walk;
use crate::workers::{WORTH_SHARING, Workers};
use crate::{streaming, tile};

const TILE_BYTES: usize = 64 << 10;
const LONGEST_RUN: usize = 512 << 10;
const NANOS_PER_BYTE: f64 = 0.04;

/// # Safety
/// As for [`tenrec_core::Device::copy`].
pub unsafe fn run(workers: &Workers, to: &Array, from: &Array) -> Result<()> {
    // Cutting a short run into tiles would take longer than copying it.
    if let (Some(run), true) = (from.host_bytes(), to.layout().is_row_major())
        && run.len() == to.bytes()
        && run.len() as f64 * NANOS_PER_BYTE < WORTH_SHARING
    {
        // SAFETY: `to` is as long a run, which nothing else uses.
        unsafe { to.address().copy_from_nonoverlapping(run.as_ptr(), run.len()) };
        return Ok(());
    }
    let (arrays, width) = ([to, from], to.dtype().width());
    let space = Space::of_copy(to.shape(), &arrays);
    let has_runs = space.has_long_runs() && space.cols.strides[..] == [1, 1];
    let tile_bytes =
        if has_runs { (to.bytes() / 16).clamp(TILE_BYTES, LONGEST_RUN) } else { TILE_BYTES };
    let tile = space.tile(tile_bytes / width);
    let (nanos, grid) = (nanos(&space, to), space.cut(tile, |_| false));
    let streams = has_runs && streaming::pays_for_copy(to.bytes());
    let next = [0, 1].map(|i| if to.bytes() >= FAR_BYTES { grid.step(i) } else { 0 });
    workers.ranges(grid.count(), nanos, |range| {
        let outcome = grid.visit(&arrays, range, |tiles, extent| {
            // SAFETY: the tiles lie inside the arrays, and each is visited once.
            unsafe {
                if streams {
                    streaming::copy(width, tiles[0], tiles[1], extent, streaming::LEAD_BYTES)
                } else {
                    tile::copy_before(width, tiles[0], tiles[1], extent, next)
                }
            };
            Ok(())
        });
        if streams {
            streaming::finish();
        }
        outcome
    })
}

/// `to` is the first array of the space.
fn nanos(space: &Space, to: &Array) -> f64 {
    let width = to.dtype().width();
    let strided = space.cols.strides.iter().any(|&stride| stride != 0 && stride != 1);
    let is_apart = |dim: &Dim| dim.size == 1 || dim.strides[0].unsigned_abs() * width >= LINE_BYTES;
    let touched = if is_apart(&space.rows) && is_apart(&space.cols) { LINE_BYTES } else { width };
    to.size() as f64 * (touched as f64 * NANOS_PER_BYTE + if strided { 0.3 } else { 0.0 })
}

/// A copy whose tiles have all the rows and columns.
struct Short {
    grid: Grid,
    width: usize,
}

pub fn routine(to: &Array, from: &Array) -> Option<Routine> {
    let space = Space::of_copy(to.shape(), &[to, from]);
    (nanos(&space, to) < WORTH_SHARING).then(|| {
        let whole = [space.rows.size, space.cols.size];
        Box::new(Short { grid: space.cut(whole, |_| false), width: to.dtype().width() }) as Routine
    })
}

impl Bound for Short {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let &[from, to] = addresses else { return false };
        let (grid, width) = (&self.grid, self.width);
        let mut walk = Walk::new(&grid.dims, 2, 0);
        for _ in 0..grid.count() {
            let tile = |i: usize, start: *mut u8| {
                grid.tile_at(i, start.wrapping_offset(walk.offsets[i] * width as isize))
            };
            // SAFETY: the grid is that of such arrays, so these tiles lie inside them.
            unsafe { tile::copy(width, tile(0, to), tile(1, from), grid.tile) };
            walk.advance();
        }
        true
    }
}
