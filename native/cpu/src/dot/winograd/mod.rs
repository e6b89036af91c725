//! Winograd's F(2x2, 3x3): a tile of four results from 16 products in place of 36 (Lavin and Gray,
//! "Fast Algorithms for Convolutional Neural Networks", 2015).
//!
//! At this size a result still depends on its own window alone, and errs no more than a plain sum
//! on such values as [`range`] admits.

mod find;
mod range;
mod tiles;
mod transforms;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use find::Convolution;
use tenrec_core::expr::Expr;
use tenrec_core::{Array, Axes, DType, Result, Spec};
use tiles::Tiles;

use super::epilogue::Epilogue;
use super::pack::{Block, GROUP, pack};
use super::product::Operand;
use super::vector::{Vector, by_vector, widths};
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

/// The points of a transformed tile.
const POINTS: usize = 16;
/// Channels whose weights are packed together.
const CHANNELS: usize = 16;
const NANOS_PER_FILTER_AND_CHANNEL: f64 = 4.0;

/// Writes the result, or else returns false.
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
    let Some(weights) = transformed_weights(workers, &convolution.weights)? else {
        return Ok(false);
    };
    let (identity, [lines @ .., x, filter]) = (Expr::identity(DType::F32), convolution.axes);
    let lines: Axes = lines.into_iter().flatten().collect();
    let epilogue = Epilogue::new(
        epilogue.unwrap_or(&identity),
        [&lines, x.as_slice(), filter.as_slice()],
        others,
        out,
    );
    let epilogue = epilogue.expect("one axis is always plain");
    // SAFETY: passed on from the caller.
    unsafe { Tiles::new(images, &weights, &epilogue, convolution.result_shape()).run(workers) }?;
    Ok(true)
}

/// `[panel, point, channel, filter in the panel]`, if the weights suit.
fn transformed_weights(workers: &Workers, weights: &Array) -> Result<Option<Array>> {
    let (channels, filters) = (weights.shape()[2], weights.shape()[3]);
    let width = widths(DType::F32)[1];
    let (panels, groups) = (filters.div_ceil(width), channels.div_ceil(CHANNELS));
    // The spare channel keeps the points from competing for the same cache sets.
    let shape = [panels, POINTS, channels + 1, width];
    let result = workers.cx.allocate(&Spec::new(DType::F32, &shape)?)?;
    let (to, suit) = (Shared::new(result.address().cast::<f32>()), AtomicBool::new(true));
    let (from, strides) = (Operand::of(weights), &weights.layout().strides);
    let nanos = (channels * filters) as f64 * NANOS_PER_FILTER_AND_CHANNEL;
    workers.ranges(panels * groups, nanos, |tasks| {
        let mut packed = Scratch::new(9 * CHANNELS * width * size_of::<f32>())?;
        let packed = packed.address::<f32>();
        let depth: [isize; 9 * CHANNELS] = std::array::from_fn(|k| {
            (0..3).map(|axis| [k / 3 % 3, k % 3, k / 9][axis] as isize * strides[axis]).sum()
        });
        let mut across = vec![0; width];
        for task in tasks {
            let (panel, first) = (task / groups, task % groups * CHANNELS);
            let count = CHANNELS.min(channels - first);
            // Filters past the last repeat it, since zeros would not suit.
            for (filter, offset) in (panel * width..).zip(&mut across) {
                *offset = filter.min(filters - 1) as isize * strides[3];
            }
            let block = Block {
                from: from.at(first as isize * strides[2]),
                depth: &depth[..9 * count],
                across: &across,
                period: 1,
            };
            let point_stride = shape[2] * width;
            let to = to.get().wrapping_add(panel * POINTS * point_stride + first * width);
            // SAFETY: the block lies in the weights, and its part of the result is this task's alone.
            unsafe {
                pack(packed.cast(), width, width.max(GROUP), block);
                let taps = std::slice::from_raw_parts(packed, 9 * count * width);
                by_vector!(V of f32 => V::enable(#[inline(always)] |_| {
                    if !range::weights_suit(taps) {
                        suit.store(false, Relaxed);
                    }
                    transform_weights::<V>(taps, to, point_stride);
                }));
            }
        }
        Ok(())
    })?;
    Ok(suit.into_inner().then_some(result))
}

/// # Safety
/// The processor has the level of `V`, and each point of `to` has room for a ninth of `taps`.
#[inline(always)]
unsafe fn transform_weights<V: Vector<Number = f32>>(
    taps: &[f32],
    to: *mut f32,
    point_stride: usize,
) {
    let width = V::LANES * V::WIDEST;
    for (channel, taps) in taps.chunks_exact(9 * width).enumerate() {
        for col in (0..width).step_by(V::LANES) {
            // SAFETY: passed on from the caller.
            unsafe {
                let square = load(|y, x| taps.as_ptr().add((3 * y + x) * width + col));
                let to = to.add(channel * width + col);
                store::<V, 4>(transforms::of_weights(square), |y, x| {
                    to.add((4 * y + x) * point_stride)
                });
            }
        }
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
