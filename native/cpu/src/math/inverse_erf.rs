//! The inverse of the error function.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::error_function::{centre, tail};
use super::{Float, exp, log, polynomial};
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

/// From this argument of the fits on, the one for the tail is used.
const TAIL: f64 = 5.0;
const PASS: usize = 64;

#[inline(always)]
fn fit_argument(level: Level, x: f64) -> f64 {
    -log(level, (1.0 - x) * (1.0 + x))
}

#[inline(always)]
fn centre_factor(level: Level, w: f64) -> f64 {
    polynomial(level, w - 2.5, INVERSE_CENTRE)
}

#[inline(always)]
fn factor(level: Level, w: f64) -> f64 {
    let (near, far) = (centre_factor(level, w), polynomial(level, w.sqrt() - 3.0, INVERSE_TAIL));
    let factor = if w < TAIL { near } else { far };
    if w == f64::INFINITY { w } else { factor }
}

/// Good to f32's precision. BinaryBackend uses the same fit, so normal samples get the same bits.
///
/// Short passes keep the processor busier than one long formula, and most can leave out the tail.
#[inline(always)]
pub fn rough_erf_inv<T: Float>(level: Level, out: &mut [T], args: &[T]) {
    for (out, args) in out.chunks_mut(PASS).zip(args.chunks(PASS)) {
        let mut ws = [0.0; PASS];
        for (w, &x) in ws.iter_mut().zip(args) {
            *w = fit_argument(level, x.into());
        }
        let is_central = ws.iter().fold(true, |all, &w| all & (w < TAIL));
        let triples = out.iter_mut().zip(args).zip(&ws);
        if is_central {
            for ((out, &x), &w) in triples {
                *out = T::of(x.into() * centre_factor(level, w));
            }
        } else {
            for ((out, &x), &w) in triples {
                *out = T::of(x.into() * factor(level, w));
            }
        }
    }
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
pub fn near_erf_inv(level: Level, out: &mut [f64], args: &[f64]) {
    rough_erf_inv(level, out, args);
    for (y, &x) in out.iter_mut().zip(args) {
        *y = refined(level, x.abs(), y.abs()).copysign(x);
    }
}

pub fn far_erf_inv(x: f64) -> f64 {
    let rest = 1.0 - x.abs();
    if !(x != 0.0 && rest > 0.0) {
        return x * factor(Level::Portable, fit_argument(Level::Portable, x));
    }
    let asymptote = (-rest.ln() - 0.5 * (-PI * rest.ln()).ln()).sqrt();
    (0..3).fold(asymptote, |y, _| refined(Level::Portable, x.abs(), y)).copysign(x)
}
