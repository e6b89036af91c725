//! The complex functions that num-complex lacks, or whose formulas there overflow or cancel.

use num_complex::{Complex, Complex64};

use super::Float;
use crate::simd::Level;

pub fn widened<T: Float>(z: Complex<T>) -> Complex64 {
    Complex64::new(z.re.into(), z.im.into())
}

pub fn narrowed<T: Float>(z: Complex64) -> Complex<T> {
    Complex::new(T::of(z.re), T::of(z.im))
}

/// In f64, where parts whose squares would leave the range are scaled by a power of two.
#[inline(always)]
pub fn magnitude<T: Float>(level: Level, z: Complex<T>) -> T {
    let [re, im]: [f64; 2] = [z.re.abs().into(), z.im.abs().into()];
    let (larger, [down, up]) = (if re > im { re } else { im }, [2f64.powi(-600), 2f64.powi(600)]);
    let [scale, back] = match larger {
        _ if T::SINGLE => [1.0, 1.0],
        1e150.. => [down, up],
        ..1e-140 => [up, down],
        _ => [1.0, 1.0],
    };
    let [re, im] = [re * scale, im * scale];
    let length = T::of(level.mul_add(re, re, im * im).sqrt() * back);
    // An infinite part outweighs a NaN.
    if z.re.is_infinite() | z.im.is_infinite() { T::infinity() } else { length }
}

/// Smith's method, which never squares the divisor.
pub fn divide(a: Complex64, b: Complex64) -> Complex64 {
    if b.im == 0.0 {
        a / b.re
    } else if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex64::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex64::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.re * ratio + b.im)
    }
}

pub fn complex_pow(base: Complex64, exponent: Complex64) -> Complex64 {
    let small_whole = exponent.im == 0.0 && exponent.re.fract() == 0.0 && exponent.re.abs() <= 64.0;
    if small_whole {
        let power = base.powu(exponent.re.abs() as u32);
        if exponent.re < 0.0 { divide(Complex64::ONE, power) } else { power }
    } else if base == Complex64::ZERO && exponent.re > 0.0 {
        Complex64::ZERO
    } else {
        (exponent * base.ln()).exp()
    }
}

pub fn complex_atan2(y: Complex64, x: Complex64) -> Complex64 {
    if y.im == 0.0 && x.im == 0.0 {
        return y.re.atan2(x.re).into();
    }
    let mut turn = divide(x + Complex64::I * y, (x * x + y * y).sqrt());
    // On the logarithm's cut, rounding would choose between π and -π.
    if turn.im.abs() < -turn.re * 8.0 * f64::EPSILON {
        turn.im = 0f64.copysign(y.re);
    }
    -Complex64::I * turn.ln()
}

pub fn complex_expm1(z: Complex64) -> Complex64 {
    if z.l1_norm() >= 1.0 {
        return z.exp() - 1.0;
    }
    let half_sine = (z.im / 2.0).sin();
    Complex64::new(
        z.re.exp_m1() * z.im.cos() - 2.0 * half_sine * half_sine,
        z.re.exp() * z.im.sin(),
    )
}

pub fn complex_log1p(z: Complex64) -> Complex64 {
    if z.l1_norm() >= 0.5 {
        return (z + 1.0).ln();
    }
    Complex64::new((2.0 * z.re + z.norm_sqr()).ln_1p() / 2.0, z.im.atan2(z.re + 1.0))
}

pub fn complex_tanh(z: Complex64) -> Complex64 {
    let (real, imaginary) = (z.re.tanh(), z.im.tan());
    divide(Complex64::new(real, imaginary), Complex64::new(1.0, real * imaginary))
}

pub fn complex_tan(z: Complex64) -> Complex64 {
    let turned = complex_tanh(Complex64::new(-z.im, z.re));
    Complex64::new(turned.im, -turned.re)
}
