//! Whether values are alike enough for the method. Its terms cancel only up to rounding, so a
//! result's error follows the largest pixel and the largest weight in its window, even if they
//! never meet.

use std::slice;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use tenrec_core::layout::{Dim, merge};
use tenrec_core::{Array, DType, Result};

use crate::simd::vectorized;
use crate::walk::{Walk, points};
use crate::workers::Workers;

/// How many doublings the largest pixel may be above the geometric mean of those that are not zero.
const WIDEST_SPREAD: u64 = 12;
/// The biased exponent of 2^48. Products of smaller numbers stay finite, however they are summed.
const HUGE: u32 = 127 + 48;
/// Pixels whose exponents are summed at once.
const RUN: usize = 1 << 14;
const NANOS_PER_PIXEL: f64 = 0.1;

#[inline(always)]
fn exponent(x: f32) -> u32 {
    x.abs().to_bits() >> 23
}

/// A weight of zero is meant to hide its pixel entirely.
#[inline(always)]
pub fn weights_suit(weights: &[f32]) -> bool {
    // Magnitudes order as their bits do, and zero wraps round to the top.
    let below = |weight: &f32| weight.abs().to_bits().wrapping_sub(1);
    weights.iter().map(below).fold(0, u32::max) < (HUGE << 23) - 1
}

/// `images` is `[image, y, x, channel]`, of f32, and one of its axes is dense.
pub fn pixels_suit(workers: &Workers, images: &Array) -> Result<bool> {
    assert_eq!(images.dtype(), DType::F32);
    let layout = images.layout();
    let moving = layout.memory_order().into_iter().filter(|&axis| layout.strides[axis] != 0);
    let mut dims = merge(moving.map(|axis| Dim::of(&layout.shape, axis, [layout])));
    let dense = dims.iter().rposition(|dim| dim.strides[0] == 1).expect("a dense axis");
    let line = dims.remove(dense).size;
    let runs = line.div_ceil(RUN);
    let (largest, total, nonzero) = (AtomicU32::new(0), AtomicU64::new(0), AtomicU64::new(0));
    workers.ranges(points(&dims) * runs, images.size() as f64 * NANOS_PER_PIXEL, |tasks| {
        let (mut own, mut walk) = ((0, 0, 0), Walk::new(&dims, 1, tasks.start / runs));
        for task in tasks {
            let first = task % runs * RUN;
            // SAFETY: these pixels are the array's, and adjoin.
            let run = unsafe {
                let start = images.address().cast::<f32>().offset(walk.offsets[0]).add(first);
                slice::from_raw_parts(start, RUN.min(line - first))
            };
            if first + RUN >= line {
                walk.advance();
            }
            let (most, sum, count) = vectorized(
                #[inline(always)]
                |_| {
                    let exponents = run.iter().map(|&pixel| exponent(pixel));
                    exponents.fold((0, 0, 0), |(most, sum, count), e| {
                        (e.max(most), sum + e, count + e.min(1))
                    })
                },
            );
            own = (most.max(own.0), own.1 + u64::from(sum), own.2 + u64::from(count));
        }
        largest.fetch_max(own.0, Relaxed);
        total.fetch_add(own.1, Relaxed);
        nonzero.fetch_add(own.2, Relaxed);
        Ok(())
    })?;
    let (largest, mean) = (largest.into_inner(), total.into_inner() / nonzero.into_inner().max(1));
    Ok(largest < HUGE && u64::from(largest) <= mean + WIDEST_SPREAD)
}
