//! The inverse of the error function.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::error_function::{centre, tail};
use super::{exp, log, polynomial};
use crate::simd::Level;

/// From Giles, "Approximating the erfinv function" (2010).
const INVERSE_CENTRE: [f64; 9] = [
    2.810_226_36e-8,
    3.432_739_39e-7,
    -3.523_387_7e-6,
    -4.391_506_54e-6,
    0.000_218_580_87,
    -0.001_253_725_03,
    -0.004_177_681_64,
    0.246_640_727,
    1.501_409_41,
];
const INVERSE_TAIL: [f64; 9] = [
    -0.000_200_214_257,
    0.000_100_950_558,
    0.001_349_343_22,
    -0.003_673_428_44,
    0.005_739_507_73,
    -0.007_622_461_3,
    0.009_438_870_47,
    1.001_674_06,
    2.832_976_82,
];

/// Good to f32's precision. BinaryBackend uses the same fit, so normal samples get the same bits.
#[inline(always)]
pub fn rough_erf_inv(level: Level, x: f64) -> f64 {
    let w = -log(level, (1.0 - x) * (1.0 + x));
    let (near, far) = (
        polynomial(level, w - 2.5, INVERSE_CENTRE),
        polynomial(level, w.sqrt() - 3.0, INVERSE_TAIL),
    );
    let factor = if w < 5.0 { near } else { far };
    x * if w == f64::INFINITY { w } else { factor }
}

/// Whether [`near_erf_inv`] does not serve.
#[inline(always)]
pub fn is_far_probability(x: f64) -> bool {
    !(x != 0.0 && 1.0 - x.abs() > 1e-7)
}

/// A step of Halley's method towards `erf_inv(x)`, which triples the correct digits. `x` is positive.
#[inline(always)]
fn refined(level: Level, x: f64, y: f64) -> f64 {
    let excess = if x < 0.5 { centre(level, y) - x } else { (1.0 - x) - tail(level, y) };
    y - excess / (FRAC_2_SQRT_PI * exp(level, -y * y) + y * excess)
}

#[inline(always)]
pub fn near_erf_inv(level: Level, x: f64) -> f64 {
    refined(level, x.abs(), rough_erf_inv(level, x.abs())).copysign(x)
}

pub fn far_erf_inv(x: f64) -> f64 {
    let rest = 1.0 - x.abs();
    if !(x != 0.0 && rest > 0.0) {
        return rough_erf_inv(Level::Portable, x);
    }
    let asymptote = (-rest.ln() - 0.5 * (-PI * rest.ln()).ln()).sqrt();
    (0..3).fold(asymptote, |y, _| refined(Level::Portable, x.abs(), y)).copysign(x)
}
