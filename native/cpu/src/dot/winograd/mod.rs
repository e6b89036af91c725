//! Winograd's F(2x2, 3x3): a tile of four results from 16 products in place of 36 (Lavin and Gray,
//! "Fast Algorithms for Convolutional Neural Networks", 2015).
//!
//! At this size a result still depends on its own window alone, and errs no more than a plain sum
//! on such values as [`range`] admits.

mod find;
mod range;
mod tiles;
mod transforms;
mod weights;

pub use find::Convolution;
use tenrec_core::expr::Expr;
use tenrec_core::{Array, Axes, DType, Result};
use tiles::Tiles;

use super::epilogue::Epilogue;
use super::vector::Vector;
use crate::workers::Workers;

/// The points of a transformed tile.
const POINTS: usize = 16;

/// Writes the result, or else returns false, with any part of it written.
///
/// # Safety
/// As for [`super::run`], where `others` are the epilogue's further inputs.
pub unsafe fn run(
    workers: &Workers,
    convolution: &Convolution,
    epilogue: Option<&Expr>,
    others: &[Array],
    out: &Array,
) -> Result<bool> {
    let images = &convolution.images;
    let has_runs = images.layout().strides[2..].contains(&1);
    let images = if has_runs { images } else { &workers.cx.copy(images)? };
    if !range::pixels_suit(workers, images)? {
        return Ok(false);
    }
    let (identity, [lines @ .., x, filter]) = (Expr::identity(DType::F32), convolution.axes);
    let lines: Axes = lines.into_iter().flatten().collect();
    let epilogue = Epilogue::new(
        epilogue.unwrap_or(&identity),
        [&lines, x.as_slice(), filter.as_slice()],
        others,
        out,
    );
    let epilogue = epilogue.expect("one axis is always plain");
    let (tiles, weights) =
        (Tiles::new(images, &epilogue, convolution.result_shape()), &convolution.weights);
    // SAFETY: passed on from the caller.
    unsafe {
        if convolution.has_few_tiles {
            return tiles.run_by_filters(workers, weights);
        }
        let Some(weights) = weights::transformed(workers, weights)? else { return Ok(false) };
        tiles.run(workers, &weights).map(|()| true)
    }
}

/// # Safety
/// As for a [`Vector`]'s methods.
#[inline(always)]
unsafe fn load<V: Vector<Number = f32>, const N: usize>(
    at: impl Fn(usize, usize) -> *const f32,
) -> [[V; N]; N] {
    // SAFETY: passed on from the caller.
    unsafe {
        let mut square = [[V::zero(); N]; N];
        for (y, row) in square.iter_mut().enumerate() {
            for (x, vector) in row.iter_mut().enumerate() {
                *vector = V::load(at(y, x));
            }
        }
        square
    }
}

/// # Safety
/// As for a [`Vector`]'s methods.
#[inline(always)]
unsafe fn store<V: Vector<Number = f32>, const N: usize>(
    square: [[V; N]; N],
    at: impl Fn(usize, usize) -> *mut f32,
) {
    for (y, row) in square.iter().enumerate() {
        for (x, vector) in row.iter().enumerate() {
            // SAFETY: passed on from the caller.
            unsafe { vector.store(at(y, x)) };
        }
    }
}
