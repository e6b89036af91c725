//! Whether values are alike enough for the method. Its terms cancel only up to rounding, so a
//! result's error follows the largest pixel and the largest weight in its window, even if they
//! never meet.

use std::slice;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use tenrec_core::{Array, Result};

use crate::simd::vectorized;
use crate::workers::Workers;

/// How many doublings the largest pixel may be above the geometric mean of those that are not zero.
const WIDEST_SPREAD: u64 = 12;
/// The biased exponent of 2^48. Products of smaller numbers stay finite, however they are summed.
const HUGE: u32 = 127 + 48;
const NANOS_PER_PIXEL: f64 = 0.1;

#[inline(always)]
fn exponent(x: f32) -> u32 {
    x.abs().to_bits() >> 23
}

/// A weight of zero is meant to hide its pixel entirely.
#[inline(always)]
pub fn weights_suit(weights: &[f32]) -> bool {
    let unsuited = |weight: f32| (weight == 0.0) | (exponent(weight) >= HUGE);
    weights.iter().fold(0, |any, &weight| any | -i32::from(unsuited(weight))) == 0
}

/// `images` is `[image, y, x, channel]`, of f32.
///
/// # Safety
/// Its channels adjoin.
pub unsafe fn pixels_suit(workers: &Workers, images: &Array) -> Result<bool> {
    let (&[count, height, width, channels], strides) = (images.shape(), &images.layout().strides)
    else {
        unreachable!("images have four axes")
    };
    let pixels_per_run = if strides[2] == channels as isize { 64 } else { 1 };
    let (largest, total, nonzero) = (AtomicU32::new(0), AtomicU64::new(0), AtomicU64::new(0));
    workers.ranges(count * height, images.size() as f64 * NANOS_PER_PIXEL, |lines| {
        let mut own = (0, 0, 0);
        for line in lines {
            for x in (0..width).step_by(pixels_per_run) {
                let index = [line / height, line % height, x];
                let offset =
                    index.iter().zip(strides).map(|(&i, stride)| i as isize * stride).sum();
                let length = pixels_per_run.min(width - x) * channels;
                // SAFETY: these pixels are the array's, and adjoin.
                let run = unsafe {
                    slice::from_raw_parts(images.address().cast::<f32>().offset(offset), length)
                };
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
        }
        largest.fetch_max(own.0, Relaxed);
        total.fetch_add(own.1, Relaxed);
        nonzero.fetch_add(own.2, Relaxed);
        Ok(())
    })?;
    let (largest, mean) = (largest.into_inner(), total.into_inner() / nonzero.into_inner().max(1));
    Ok(largest < HUGE && u64::from(largest) <= mean + WIDEST_SPREAD)
}
