//! Casts and arithmetic on single numbers, as the semantics define them.

use std::cmp::Ordering;

use num_complex::Complex64;
use tenrec_core::Scalar::{self, Complex, Integer, Real};
use tenrec_core::expr::{Binary, Compare};
use tenrec_core::{DType, Kind};

pub fn integer_range(dtype: DType) -> (i128, i128) {
    let count = 1i128 << dtype.bits();
    if dtype.kind() == Kind::Signed { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

/// Bits of precision, the exponent of the smallest normal number, and the largest finite number.
pub fn float_format(dtype: DType) -> (i32, i32, f64) {
    match dtype.component() {
        DType::F8E5M2 => (3, -14, 57344.0),
        DType::F8E4M3 => (4, -6, 448.0),
        DType::F16 => (11, -14, 65504.0),
        DType::BF16 => (8, -126, half::bf16::MAX.into()),
        DType::F32 => (24, -126, f32::MAX.into()),
        _ => (53, -1022, f64::MAX),
    }
}

/// The distance between numbers of `dtype` around `x`.
pub fn ulp(x: f64, dtype: DType) -> f64 {
    let (precision, lowest, _) = float_format(dtype);
    let exponent = if x == 0.0 { lowest } else { libm::ilogb(x).max(lowest) };
    libm::ldexp(1.0, exponent - precision + 1)
}

fn round(x: f64, dtype: DType) -> f64 {
    let rounded =
        if x.is_finite() { (x / ulp(x, dtype)).round_ties_even() * ulp(x, dtype) } else { x };
    match float_format(dtype).2 {
        largest if dtype == DType::F8E4M3 => rounded.clamp(-largest, largest),
        largest if rounded.abs() > largest => f64::INFINITY.copysign(x),
        _ => rounded,
    }
}

fn round_integer(n: i128, dtype: DType) -> f64 {
    let excess = (128 - n.abs().leading_zeros() as i32 - float_format(dtype).0).max(0);
    let (whole, twice_rest) = (n.abs() >> excess, 2 * (n.abs() % (1 << excess)));
    let up = twice_rest > 1 << excess || twice_rest == 1 << excess && whole % 2 == 1;
    round((n.signum() * ((whole + i128::from(up)) << excess)) as f64, dtype)
}

pub fn cast(value: Scalar, dtype: DType) -> Scalar {
    if dtype.is_integer() {
        let (low, high) = integer_range(dtype);
        return Integer(match value {
            Integer(n) => (n.wrapping_sub(low) & (high - low)) + low,
            _ => (value.real() as i128).clamp(low, high),
        });
    }
    let re =
        if let Integer(n) = value { round_integer(n, dtype) } else { round(value.real(), dtype) };
    if dtype.is_complex() { Complex(re, round(complex(value).im, dtype)) } else { Real(re) }
}

pub fn decode(bytes: &[u8], dtype: DType) -> Scalar {
    let half = || u16::from_le_bytes([bytes[0], bytes[1]]);
    match dtype {
        DType::F16 => Real(half::f16::from_bits(half()).into()),
        DType::BF16 => Real(half::bf16::from_bits(half()).into()),
        DType::F8E5M2 => Real(half::f16::from_bits(u16::from(bytes[0]) << 8).into()),
        DType::F8E4M3 => {
            let (exponent, fraction) = (i32::from(bytes[0] >> 3 & 15), f64::from(bytes[0] & 7));
            let magnitude = match (exponent, bytes[0] & 7) {
                (15, 7) => f64::NAN,
                (0, _) => libm::ldexp(fraction, -9),
                _ => libm::ldexp(8.0 + fraction, exponent - 10),
            };
            Real(if bytes[0] > 127 { -magnitude } else { magnitude })
        }
        DType::C64 | DType::C128 => {
            let (re, im) = bytes.split_at(bytes.len() / 2);
            Complex(decode(re, dtype.component()).real(), decode(im, dtype.component()).real())
        }
        _ => Scalar::decode(bytes, dtype).unwrap(),
    }
}

pub fn complex(value: Scalar) -> Complex64 {
    if let Complex(re, im) = value { Complex64::new(re, im) } else { value.real().into() }
}

pub fn integer(value: Scalar) -> i128 {
    let Integer(n) = value else { panic!("{value:?} is not an integer") };
    n
}

pub fn is_true(value: Scalar) -> bool {
    complex(value) != 0.0.into()
}

/// The order of exact values, if neither is NaN.
pub fn order(a: Scalar, b: Scalar) -> Option<Ordering> {
    match (a, b) {
        (Integer(a), Integer(b)) => Some(a.cmp(&b)),
        (Integer(n), Real(x)) => Some(a.real().partial_cmp(&x)?.then(n.cmp(&(x as i128)))),
        (Real(_), Integer(_)) => order(b, a).map(Ordering::reverse),
        _ => a.real().partial_cmp(&b.real()),
    }
}

/// The order of sorts, in which NaN is largest.
pub fn rank(a: Scalar, b: Scalar) -> Ordering {
    order(a, b).unwrap_or(a.real().is_nan().cmp(&b.real().is_nan()))
}

pub fn compare(op: Compare, a: Scalar, b: Scalar) -> bool {
    let order = order(a, b).filter(|_| complex(a).im == complex(b).im);
    match op {
        Compare::Equal => order == Some(Ordering::Equal),
        Compare::NotEqual => order != Some(Ordering::Equal),
        Compare::Less => order.is_some_and(Ordering::is_lt),
        Compare::LessEqual => order.is_some_and(Ordering::is_le),
        Compare::Greater => order.is_some_and(Ordering::is_gt),
        Compare::GreaterEqual => order.is_some_and(Ordering::is_ge),
    }
}

/// On two numbers of one kind: right modulo 2^64 for integers, and in f64 for the rest.
pub fn binary(op: Binary, a: Scalar, b: Scalar) -> Scalar {
    use Binary::*;
    match (op, a, b) {
        (Min | Max, ..) => match order(a, b) {
            Some(order) if order.is_gt() == (op == Max) => a,
            Some(_) => b,
            None => Real(f64::NAN),
        },
        (_, Integer(a), Integer(b)) => Integer(match op {
            Add => a.wrapping_add(b),
            Subtract => a.wrapping_sub(b),
            Multiply => a.wrapping_mul(b),
            Quotient => a / b,
            Remainder => a % b,
            Pow => (0..64).rev().fold(1i128, |power, bit| {
                power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
            }),
            BitwiseAnd => a & b,
            BitwiseOr => a | b,
            BitwiseXor => a ^ b,
            LeftShift => a << b.min(64),
            RightShift => a >> b.min(64),
            _ => unreachable!(),
        }),
        (_, Real(a), Real(b)) => Real(match op {
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            Divide => a / b,
            Remainder => a % b,
            Pow => a.powf(b),
            Atan2 => a.atan2(b),
            _ => unreachable!(),
        }),
        _ => {
            let (a, b) = (complex(a), complex(b));
            let z = match op {
                Add => a + b,
                Subtract => a - b,
                Multiply => a * b,
                Divide => a / b,
                Pow => a.powc(b),
                _ => unreachable!(),
            };
            Complex(z.re, z.im)
        }
    }
}
