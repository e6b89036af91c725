//! Sine and cosine in f32.

use std::f64::consts::FRAC_2_PI;

use super::{Float, polynomial};
use crate::simd::Level;

/// Up to here, the angle's remainder in its quadrant is accurate.
pub const LARGEST_ANGLE: f32 = 1e5;

/// π/2 as a part whose products with quadrant numbers are exact, and the rest.
const RIGHT_ANGLE: [f64; 2] = [1.570_796_326_734_125_6, 6.077_100_506_506_192e-11];
const SINE_SERIES: [f64; 4] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
const COSINE_SERIES: [f64; 6] =
    [-1.0 / 3_628_800.0, 1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];

#[inline(always)]
pub fn sin(level: Level, x: f32) -> f32 {
    if x == 0.0 { x } else { turned_sine(level, x, 0) }
}

#[inline(always)]
pub fn cos(level: Level, x: f32) -> f32 {
    turned_sine(level, x, 1)
}

#[inline(always)]
fn turned_sine(level: Level, x: f32, right_angles: u32) -> f32 {
    let shifted = level.mul_add(x, FRAC_2_PI as f32, f32::rounder());
    let k = f64::from(shifted - f32::rounder());
    let r = level.mul_add(k, -RIGHT_ANGLE[1], level.mul_add(k, -RIGHT_ANGLE[0], x.into())) as f32;
    let sine = level.mul_add(r * r * r, polynomial(level, r * r, SINE_SERIES), r);
    let cosine = polynomial(level, r * r, COSINE_SERIES);
    let quadrant = shifted.to_bits().wrapping_add(right_angles);
    let value = if quadrant & 1 == 0 { sine } else { cosine };
    f32::from_bits(value.to_bits() ^ (quadrant & 2) << 30)
}
