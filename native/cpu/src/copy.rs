//! Strided copies.

use tenrec_core::{Array, Result};

use crate::grid::Space;
use crate::tile;
use crate::workers::Workers;

const TILE_BYTES: usize = 64 << 10;
const NANOS_PER_BYTE: f64 = 0.04;

/// # Safety
/// As for [`tenrec_core::Device::copy`].
pub unsafe fn run(workers: &Workers, to: &Array, from: &Array) -> Result<()> {
    let (arrays, width) = ([to, from], to.dtype().width());
    let space = Space::new(to.shape(), &arrays, false);
    let tile = space.tile(TILE_BYTES / width);
    let grid = space.cut(tile, |_| false);
    let strided = grid.cols.strides.iter().any(|&stride| stride != 0 && stride != 1);
    let nanos =
        to.bytes() as f64 * NANOS_PER_BYTE + if strided { to.size() as f64 * 0.3 } else { 0.0 };
    workers.ranges(grid.count(), nanos, |range| {
        grid.visit(&arrays, range, |tiles, extent| {
            // SAFETY: the tiles lie inside the arrays, and each is visited once.
            unsafe { tile::copy(width, tiles[0], tiles[1], extent) };
            Ok(())
        })
    })
}
