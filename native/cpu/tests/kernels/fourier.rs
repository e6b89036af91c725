//! FFTs.

use std::f64::consts::TAU;
use std::io::Write;

use num_complex::Complex64;
use tenrec_core::Scalar::{Complex, Real};
use tenrec_core::{Array, DType};
use tenrec_cpu::{Level, simd_level};

use crate::cases::{Values, check};
use crate::engine::run;
use crate::numbers::{complex, ulp};
use crate::tensor::{Tensor, with};

fn by_definition(x: &Array, axis: usize, length: usize, inverse: bool, dtype: DType) -> Tensor {
    let (turn, scale) = if inverse { (TAU, 1.0 / length as f64) } else { (-TAU, 1.0) };
    let roots: Vec<_> = (0..length)
        .map(|i| Complex64::from_polar(scale, turn * i as f64 / length as f64))
        .collect();
    Tensor::of(x).map_lines(axis, length, dtype, |line| {
        let bin = |k| {
            line.iter()
                .take(length)
                .enumerate()
                .map(|(i, &x)| complex(x) * roots[i * k % length])
                .sum()
        };
        (0..length).map(bin).map(|z: Complex64| Complex(z.re, z.im)).collect()
    })
}

#[test]
fn ffts_match_the_definition() {
    check(100, |case| {
        let (dtype, inverse, length) =
            (case.pick(&[DType::C64, DType::C128]), case.pick(&[false, true]), case.size(70));
        let (mut shape, axis) = (case.sizes(2, case.budget / 8 / length), case.rng.usize(..3));
        shape.insert(axis, case.rng.usize(1..=length + 2));
        let x = case.array(dtype, &shape, Values::Fractions);
        let expected = by_definition(&x, axis, length, inverse, dtype);
        run([&x], |b, [x]| b.fft(x, axis as isize, length, inverse, dtype))
            .assert_within(&expected, 200.0 * ulp(1.0, dtype));
    });
}

#[test]
fn real_ffts_match_complex_ones_and_invert() {
    check(100, |case| {
        let (dtype, length) =
            (case.pick(&[DType::C64, DType::C128]), case.size(4) * case.rng.usize(1..140));
        let (real, axis) = (dtype.component(), case.rng.usize(..2));
        let shape = with(&[case.size(5); 2], axis, length);
        let (x, half) = (case.array(real, &shape, Values::Fractions), length / 2 + 1);
        let fft = |x: &Array| run([x], |b, [x]| b.fft(x, axis as isize, length, false, dtype));
        let (expected, error) =
            (fft(&Tensor::of(&x).cast(dtype).to_array()), 200.0 * ulp(1.0, dtype));
        fft(&x).assert_within(&expected, error);
        let bins = run([&x], |b, [x]| b.real_fft(x, axis as isize, length, dtype));
        bins.assert_within(
            &expected.map_lines(axis, half, dtype, |line| line[..half].to_vec()),
            error,
        );
        run([&bins.to_array()], |b, [x]| b.inverse_real_fft(x, axis as isize, length, real))
            .assert_within(&Tensor::of(&x), error);
    });
}

#[test]
fn the_spectrum_of_a_real_impulse_is_exact() {
    for height in [-1.0, f64::from(3e38f32)] {
        let x = Tensor::from_fn(DType::F32, &[128], |i| Real(if i[0] == 0 { height } else { 0.0 }));
        run([&x.to_array()], |b, [x]| b.real_fft(x, 0, 128, DType::C64))
            .assert_identical(&Tensor::from_fn(DType::C64, &[65], |_| Complex(height, 0.0)));
    }
}

#[test]
fn many_rows_of_lengths_with_small_factors_match_the_definition() {
    check(150, |case| {
        let (dtype, rows) =
            (case.pick(&[DType::C64, DType::C64, DType::C128]), case.rng.usize(6..70));
        let length = case.pick(&[1, 2, 4, 8, 16, 32]) * case.pick(&[2, 3, 4, 5, 7, 8, 9, 15]);
        // In double precision, most of the error is that of the definition's plain sums.
        let (error, half) =
            (length as f64 * if dtype == DType::C64 { 3e-7 } else { 1e-13 }, length / 2 + 1);
        let (z, inverse) = (case.array(dtype, &[rows, length], Values::Fractions), case.one_in(2));
        let transformed = run([&z], |b, [z]| b.fft(z, 1, length, inverse, dtype));
        transformed.assert_within(
            &by_definition(&z, 1, length, inverse, dtype),
            if inverse { error / length as f64 } else { error },
        );

        let x = case.array(dtype.component(), &[rows, length], Values::Fractions);
        let expected = by_definition(&x, 1, length, false, dtype);
        run([&x], |b, [x]| b.fft(x, 1, length, false, dtype)).assert_within(&expected, error);
        let bins = run([&x], |b, [x]| b.real_fft(x, 1, length, dtype));
        bins.assert_within(
            &expected.map_lines(1, half, dtype, |line| line[..half].to_vec()),
            error,
        );
        run([&bins.to_array()], |b, [x]| b.inverse_real_fft(x, 1, length, dtype.component()))
            .assert_within(&Tensor::of(&x), error / (length as f64).sqrt());
    });
}

#[test]
fn an_infinity_or_a_nan_has_the_same_spectrum_among_other_rows() {
    const LENGTH: usize = 160;
    let specials = [f64::INFINITY, f64::NAN, f64::from(3e38f32)];
    for (dtype, special) in
        [DType::F32, DType::C64].into_iter().flat_map(|dtype| specials.map(|x| (dtype, x)))
    {
        let spectra = |rows: usize| {
            let height = |row: usize| if row + 1 == rows { special } else { 1.0 };
            let x = Tensor::from_fn(DType::F32, &[rows, LENGTH], |i| {
                Real(if i[1] == 0 { height(i[0]) } else { 0.0 })
            });
            run([&x.cast(dtype).to_array()], |b, [x]| b.fft(x, 1, LENGTH, false, DType::C64))
        };
        let alone = spectra(1);
        let expected = Tensor::from_fn(DType::C64, &[21, LENGTH], |i| {
            if i[0] == 20 { alone.at(&[0, i[1]]) } else { Complex(1.0, 0.0) }
        });
        spectra(21).assert_equal(&expected);
    }
}

#[test]
fn the_inverse_of_a_constant_is_exact_at_its_peak() {
    for length in [14, 42, 98, 210, 490] {
        let bins =
            Tensor::from_fn(DType::C64, &[20, length / 2 + 1], |i| Complex(i[0] as f64, 0.0));
        let signals =
            run([&bins.to_array()], |b, [x]| b.inverse_real_fft(x, 1, length, DType::F32));
        assert!((0..20).all(|row| signals.at(&[row, 0]).real() == row as f64), "length {length}");
    }
}

/// The library, which the narrower vectors use, is not as exact.
#[test]
fn side_by_side_constants_stay_in_one_bin_and_middle_bins_are_real() {
    if simd_level().unwrap() != Level::Avx512 {
        // Unlike `eprintln!`, this is not captured.
        return writeln!(std::io::stderr(), "SKIPPED: exact FFTs side by side need AVX-512")
            .unwrap();
    }
    for length in [5, 6, 7, 10, 14, 15, 20, 24, 30, 100, 400] {
        let spectra = |sample: &dyn Fn(usize) -> f64, inverse| {
            let x = Tensor::from_fn(DType::F32, &[12, length], |i| Real(sample(i[1])));
            run([&x.to_array()], |b, [x]| b.fft(x, 1, length, inverse, DType::C64))
        };
        let height = |bin| if bin == 0 { 3.0 * length as f64 } else { 0.0 };
        spectra(&|_| 3.0, false).assert_equal(&Tensor::from_fn(DType::C64, &[12, length], |i| {
            Complex(height(i[1]), 0.0)
        }));
        for inverse in [false, true].into_iter().filter(|_| length % 2 == 0) {
            let middle = spectra(&|i| (i as f64).sqrt(), inverse).at(&[0, length / 2]);
            assert_eq!(complex(middle).im.to_bits(), 0, "length {length}");
        }
    }
}
