//! Host arrays to test with, and their comparison.

use tenrec_core::narrow::{from_bf16, from_e4m3, from_e5m2, from_f16};
use tenrec_core::{Array, DType, Kind, Scalar, Spec};

use crate::harness::host;

pub fn tabulate(dtype: DType, shape: &[usize], mut value: impl FnMut(usize) -> Scalar) -> Array {
    let fill = |bytes: &mut [u8]| {
        for (i, element) in bytes.chunks_mut(dtype.width()).enumerate() {
            element.copy_from_slice(&value(i).encode(dtype)[..dtype.width()]);
        }
        Ok(())
    };
    Array::filled_by(&Spec::new(dtype, shape).unwrap(), fill).unwrap()
}

/// The same on every run, and different for each `seed` and position.
pub fn noise(seed: usize, i: usize) -> u64 {
    let mixed = (i as u64 + 1 + ((seed as u64) << 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 16
}

/// Integers in -100..100, wrapped to the type, or numbers in -2..2.
pub fn random(dtype: DType, shape: &[usize], seed: usize) -> Array {
    let real = |seed, i| (noise(seed, i) % 4001) as f64 / 1000.0 - 2.0;
    tabulate(dtype, shape, |i| match dtype.is_integer() {
        true => Scalar::Integer(i128::from(noise(seed, i) % 200) - 100),
        false => Scalar::Complex(real(seed, i), real(seed + 1000, i)),
    })
}

pub fn below(bound: usize, dtype: DType, shape: &[usize], seed: usize) -> Array {
    tabulate(dtype, shape, |i| Scalar::Integer((noise(seed, i) % bound as u64).into()))
}

pub fn integers(dtype: DType, shape: &[usize], values: &[i128]) -> Array {
    tabulate(dtype, shape, |i| Scalar::Integer(values[i]))
}

pub fn scalar(dtype: DType, value: f64) -> Array {
    Array::scalar(Scalar::Real(value), dtype).unwrap()
}

/// Limits, ties and special values of every type.
pub fn edges(dtype: DType) -> Vec<Scalar> {
    if dtype.is_integer() {
        let powers = [7, 8, 15, 16, 24, 31, 32, 53, 63]
            .into_iter()
            .flat_map(|bits| [(1 << bits) - 1, 1 << bits, -(1 << bits)]);
        let ties = [(1 << 60) + (1 << 52) + 1, (1 << 30) + (1 << 22) + 1, 2049];
        return [0, 1, 2, 3, 5, 31, 32, 64, -1, -2, -7]
            .into_iter()
            .chain(powers)
            .chain(ties)
            .map(Scalar::Integer)
            .collect();
    }
    let halves = [
        1.0 + 2f64.powi(-11) + 2f64.powi(-40),
        65519.0,
        65520.0,
        6e-8,
        2e-3,
        448.0,
        470.0,
        61440.0,
    ];
    let sizes = [
        0.0,
        1e-40,
        1e-7,
        0.3,
        0.5,
        0.999,
        1.0,
        1.5,
        2.5,
        9.0,
        100.0,
        255.5,
        2147483648.0,
        9.3e18,
        1e30,
        f64::INFINITY,
    ];
    let reals = sizes.into_iter().chain(halves).flat_map(|x| [x, -x]).chain([f64::NAN]);
    reals.map(Scalar::Real).collect()
}

pub fn values(array: &Array) -> Vec<Scalar> {
    let (dense, dtype) = (host().dense(array).unwrap(), array.dtype());
    let decode = |bytes: &[u8]| {
        let half = || u16::from_le_bytes([bytes[0], bytes[1]]);
        let part = |bytes: &[u8]| Scalar::decode(bytes, dtype.component()).unwrap().real();
        match dtype {
            DType::F8E5M2 => Scalar::Real(from_e5m2(bytes[0]).into()),
            DType::F8E4M3 => Scalar::Real(from_e4m3(bytes[0]).into()),
            DType::F16 => Scalar::Real(from_f16(half()).into()),
            DType::BF16 => Scalar::Real(from_bf16(half()).into()),
            _ if dtype.kind() == Kind::Complex => {
                Scalar::Complex(part(&bytes[..bytes.len() / 2]), part(&bytes[bytes.len() / 2..]))
            }
            _ => Scalar::decode(bytes, dtype).unwrap(),
        }
    };
    dense.host_bytes().unwrap().chunks(dtype.width()).map(decode).collect()
}

/// A `tolerance` of zero asks for the same values and signs. A positive one is relative to the
/// larger of the value and one, and a negative one to the value alone.
#[track_caller]
pub fn assert_close(actual: &Array, expected: &Array, tolerance: f64, what: &str) {
    assert_eq!(actual.spec(), expected.spec(), "{what}");
    let close = |a: f64, b: f64, size: f64| {
        let allowed =
            if tolerance < 0.0 { -tolerance * size.max(1e-38) } else { tolerance * size.max(1.0) };
        a.to_bits() == b.to_bits()
            || a.is_nan() && b.is_nan()
            || tolerance != 0.0 && b.is_finite() && (a - b).abs() <= allowed
    };
    for (i, pair) in values(actual).into_iter().zip(values(expected)).enumerate() {
        let same = match pair {
            (Scalar::Real(a), Scalar::Real(b)) => close(a, b, b.abs()),
            (Scalar::Complex(a, b), Scalar::Complex(c, d)) => {
                close(a, c, c.hypot(d)) && close(b, d, c.hypot(d))
            }
            (a, b) => a == b,
        };
        assert!(same, "{what}: element {i} is {:?} and should be {:?}", pair.0, pair.1);
    }
}
