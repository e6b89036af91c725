//! The inverse trigonometric functions.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

use super::{Float, series};
use crate::simd::Level;

/// Chebyshev fits of `(atan(x) - x) / x³` in `x²`, for `x` up to 1.
const SINGLE_ATAN: [f64; 9] = [
    -0.002_386_997_32,
    0.013_507_771_4,
    -0.035_871_539,
    0.062_501_694_4,
    -0.086_568_804_3,
    0.110_337_641,
    -0.142_785_687,
    0.199_997_393,
    -0.333_333_317,
];
const DOUBLE_ATAN: [f64; 21] = [
    -1.183_250_541_755_569_2e-5,
    0.000_136_872_485_314_812_2,
    -0.000_751_847_252_697_382_2,
    0.002_622_977_891_906_089,
    -0.006_575_683_344_151_699,
    0.012_756_172_907_694_298,
    -0.020_238_706_986_393_514,
    0.027_567_942_297_344_678,
    -0.033_750_132_001_619_734,
    0.038_726_402_140_426_32,
    -0.043_081_196_553_304_71,
    0.047_520_867_735_766_56,
    -0.052_612_657_357_094_54,
    0.058_820_749_563_712_94,
    -0.066_666_364_357_776_92,
    0.076_923_053_546_786_55,
    -0.090_909_089_695_574_03,
    0.111_111_111_072_347_99,
    -0.142_857_142_856_484_04,
    0.199_999_999_999_995_54,
    -0.333_333_333_333_333_3,
];
/// The same of `asin`, up to a half.
const SINGLE_ASIN: [f64; 6] = [
    0.033_690_847_2,
    0.017_149_238_4,
    0.031_100_662_7,
    0.044_599_401_5,
    0.075_000_945_4,
    0.166_666_663,
];
const DOUBLE_ASIN: [f64; 13] = [
    0.028_757_851_367_421_566,
    -0.014_851_887_071_247_204,
    0.017_400_879_442_694_02,
    0.005_457_506_718_640_358,
    0.010_322_814_350_185_78,
    0.011_479_177_415_184_906,
    0.013_971_212_973_552_933,
    0.017_352_392_720_869_973,
    0.022_372_172_942_149_89,
    0.030_381_944_138_531_247,
    0.044_642_857_146_355_43,
    0.074_999_999_999_984_33,
    0.166_666_666_666_666_69,
];

/// So many right angles, which must be 1 or 2, less `angle`.
#[inline(always)]
fn short_of<T: Float>(right_angles: f64, angle: T) -> T {
    let rounded_away =
        T::either(FRAC_PI_2 - f64::from(FRAC_PI_2 as f32), 6.123_233_995_736_766e-17);
    T::of(right_angles * FRAC_PI_2) - (angle - T::of(right_angles) * rounded_away)
}

#[inline(always)]
pub fn atan2<T: Float>(level: Level, y: T, x: T) -> T {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = rise > run;
    let slope = if is_steep { run } else { rise } / if is_steep { rise } else { run };
    let square = slope * slope;
    let angle =
        level.mul_add(slope * square, series(level, square, SINGLE_ATAN, DOUBLE_ATAN), slope);
    // Two zeros, or two infinities, have no slope.
    let diagonal = if rise == T::ZERO { T::ZERO } else { T::of(FRAC_PI_4) };
    let angle = if rise == run { diagonal } else { angle };
    let is_left = x.is_sign_negative();
    let (steep, flat) = (
        short_of(1.0, if is_left { -angle } else { angle }),
        if is_left { short_of(2.0, angle) } else { angle },
    );
    (if is_steep { steep } else { flat }).copysign(y)
}

/// `asin(|x|)` up to a half, and from there on `acos(|x|)`.
#[inline(always)]
fn smaller_angle<T: Float>(level: Level, x: T) -> (bool, T) {
    let is_low = x.abs() < T::of(0.5);
    let square = if is_low { x * x } else { (T::ONE - x.abs()) * T::of(0.5) };
    let sine = if is_low { x.abs() } else { square.sqrt() };
    let angle = level.mul_add(sine * square, series(level, square, SINGLE_ASIN, DOUBLE_ASIN), sine);
    (is_low, if is_low { angle } else { angle + angle })
}

#[inline(always)]
pub fn asin<T: Float>(level: Level, x: T) -> T {
    let (is_low, angle) = smaller_angle(level, x);
    (if is_low { angle } else { short_of(1.0, angle) }).copysign(x)
}

#[inline(always)]
pub fn acos<T: Float>(level: Level, x: T) -> T {
    let (is_low, angle) = smaller_angle(level, x);
    let high = if x < T::ZERO { short_of(2.0, angle) } else { angle };
    if is_low { short_of(1.0, angle.copysign(x)) } else { high }
}
