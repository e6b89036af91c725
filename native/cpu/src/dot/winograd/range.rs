//! Whether values are alike enough for the method. Its terms cancel only up to rounding, so a
//! result's error follows the largest pixel and the largest weight in its window, even if they
//! never meet.

use tenrec_core::{Array, DType, Result};

use crate::simd::vectorized;
use crate::survey::survey;
use crate::workers::Workers;

/// How many doublings the largest pixel may be above the geometric mean of those that are not zero.
const WIDEST_SPREAD: u64 = 12;
/// The biased exponent of 2^48. Products of smaller numbers stay finite, however they are summed.
const HUGE: u32 = 127 + 48;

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
    let of_run = |run: &[f32]| {
        let (most, sum, count) = vectorized(
            #[inline(always)]
            |_| {
                let exponents = run.iter().map(|&pixel| exponent(pixel));
                exponents.fold((0, 0, 0), |(most, sum, count), e| {
                    (e.max(most), sum + e, count + e.min(1))
                })
            },
        );
        (most, u64::from(sum), u64::from(count))
    };
    let (largest, total, nonzero) =
        survey(workers, images, (0, 0, 0), of_run, |a, b| (a.0.max(b.0), a.1 + b.1, a.2 + b.2))?;
    Ok(largest < HUGE && u64::from(largest) <= total / nonzero.max(1) + WIDEST_SPREAD)
}
