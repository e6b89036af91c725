//! The inverse of the error function.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::{log, polynomial};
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
    let (centre, tail) = (
        polynomial(level, w - 2.5, INVERSE_CENTRE),
        polynomial(level, w.sqrt() - 3.0, INVERSE_TAIL),
    );
    let factor = if w < 5.0 { centre } else { tail };
    x * if w == f64::INFINITY { w } else { factor }
}

pub fn erf_inv(x: f64) -> f64 {
    let (magnitude, rest) = (x.abs(), 1.0 - x.abs());
    if !(magnitude > 0.0 && rest > 0.0) {
        return rough_erf_inv(Level::Portable, x);
    }
    let asymptote = || (-rest.ln() - 0.5 * (-PI * rest.ln()).ln()).sqrt();
    let mut y = if rest > 1e-7 { rough_erf_inv(Level::Portable, magnitude) } else { asymptote() };
    // Halley's method triples the correct digits with each step.
    for _ in 0..if rest > 1e-7 { 1 } else { 3 } {
        let excess = if magnitude < 0.5 { libm::erf(y) - magnitude } else { rest - libm::erfc(y) };
        y -= excess / (FRAC_2_SQRT_PI * (-y * y).exp() + y * excess);
    }
    y.copysign(x)
}
