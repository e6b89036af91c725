//! `erfc`, and `erf` in f64.

use super::exponential::times_exp_of_negated_square;
use super::{Float, exp, polynomial};
use crate::simd::Level;

/// Chebyshev fits of `erfc(x) exp(x²) (1 + 2x)` in `(x - 4) / (x + 4)`, until `erfc` underflows.
const SINGLE_TAIL: [f64; 11] = [
    0.000_742_842_784_909_937_2,
    0.006_598_002_503_674_268_5,
    -0.016_292_357_079_043_32,
    0.036_383_473_712_669_58,
    -0.066_509_378_190_268_11,
    0.093_863_487_868_746_33,
    -0.101_001_429_790_833_68,
    0.068_088_399_017_388_02,
    0.015_377_592_645_567_8,
    -0.139_620_936_241_706_3,
    1.232_995_134_645_530_8,
];
const DOUBLE_TAIL: [f64; 23] = [
    -1.820_609_868_030_868_2e-9,
    -1.367_098_986_334_738_3e-8,
    -7.715_418_614_417_83e-9,
    1.153_494_374_575_415_7e-7,
    6.270_727_157_198_311e-8,
    -8.351_619_688_696_847e-7,
    3.013_504_994_487_539_7e-7,
    5.717_887_284_632_185_5e-6,
    -1.122_478_913_515_470_1e-5,
    -2.440_316_924_497_407_4e-5,
    0.000_150_622_243_948_303,
    -0.000_199_255_507_556_149_52,
    -0.000_757_773_341_413_33,
    0.005_031_969_755_895_426,
    -0.016_197_734_059_115_006,
    0.037_167_515_562_492_86,
    -0.066_330_365_811_529_39,
    0.093_732_834_996_794_12,
    -0.101_039_066_036_352_13,
    0.068_097_054_254_737_32,
    0.015_379_652_102_620_74,
    -0.139_621_116_840_562_9,
    1.232_995_118_625_552_6,
];
/// The same of `erf(x) / x - 1` in `x²`, up to 1.
const CENTRE: [f64; 13] = [
    5.957_176_147_748_911e-11,
    -1.137_284_885_679_167_4e-9,
    1.465_977_527_404_743_6e-8,
    -1.635_031_270_105_469_5e-7,
    1.646_100_048_412_136_8e-6,
    -1.492_559_526_683_118_2e-5,
    0.000_120_553_311_116_427_1,
    -0.000_854_832_698_083_379,
    0.005_223_977_624_818_014_5,
    -0.026_866_170_645_076_792,
    0.112_837_916_709_548_79,
    -0.376_126_389_031_837_5,
    0.128_379_167_095_512_6,
];

/// `erfc(|x|)`.
#[inline(always)]
pub(super) fn tail(level: Level, x: f64) -> f64 {
    let x = x.abs().at_most(28.0);
    // The exponential would magnify the rounding of the square, so that is made up for.
    let (high, square) = (f64::from(x as f32), x * x);
    let rounded_away = (high * high - square) + (x - high) * (x + high);
    let fit = polynomial(level, (x - 4.0) / (x + 4.0), DOUBLE_TAIL);
    level.mul_add(fit, -rounded_away, fit) / (1.0 + 2.0 * x) * exp(level, -square)
}

#[inline(always)]
pub(super) fn centre(level: Level, x: f64) -> f64 {
    level.mul_add(x, polynomial(level, x * x, CENTRE), x)
}

#[inline(always)]
pub fn erf(level: Level, x: f64) -> f64 {
    let (near, far) = (centre(level, x), 1.0 - tail(level, x));
    (if x.abs() < 1.0 { near } else { far }).copysign(x)
}

#[inline(always)]
pub fn erfc(level: Level, x: f64) -> f64 {
    let tail = tail(level, x);
    let far = if x < 0.0 { 2.0 - tail } else { tail };
    if x.abs() < 0.5 { 1.0 - centre(level, x) } else { far }
}

#[inline(always)]
pub fn single_erfc(level: Level, x: f32) -> f32 {
    if level == Level::Portable {
        return erfc(level, x.into()) as f32;
    }
    let size = x.abs().at_most(10.1);
    let t = (size - 4.0) / (size + 4.0);
    let [ref higher @ .., constant] = SINGLE_TAIL;
    let excess = polynomial(level, t, *higher).mul_add(t, (constant - 1.0) as f32);
    // `(1 + excess) / (1 + 2 size)`, with one correction for the roundings of both sums.
    let inverse = size.mul_add(2.0, 1.0).recip();
    let rough = excess.mul_add(inverse, inverse);
    let scaled = ((size * -2.0).mul_add(rough, 1.0) + (excess - rough)).mul_add(inverse, rough);
    let tail = times_exp_of_negated_square(level, scaled, size);
    let far = if x < 0.0 { 2.0 - tail } else { tail };
    let [.., a, b, c, d] = CENTRE;
    let near = 1.0 - x.mul_add(polynomial(level, x * x, [a, b, c, d]), x);
    if size < 0.125 { near } else { far }
}
