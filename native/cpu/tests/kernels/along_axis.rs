//! Arg-extremes, sorts, scans and FFTs.

use std::f64::consts::TAU;

use num_complex::Complex64;
use tenrec_core::Scalar::{self, Complex, Integer, Real};
use tenrec_core::expr::Fold;
use tenrec_core::{Array, DType};

use crate::cases::{Case, Values, check};
use crate::engine::run;
use crate::numbers::{binary, complex, rank, ulp};
use crate::reductions::foldable;
use crate::tensor::{Tensor, with};

/// An array of numbers that have an order, with few or many ties, and an axis of it.
fn lines(case: &mut Case) -> (Array, usize) {
    let (dtype, shape) = (case.dtype(|dtype| !dtype.is_complex()), case.shape(1));
    let values = case.pick(&[
        Values::Wild,
        Values::Fractions,
        Values::Whole(-2, 2),
        Values::Whole(-900, 900),
    ]);
    let (axis, size) = (case.rng.usize(..shape.len()), shape.iter().product::<usize>());
    let mut element = |case: &mut Case| {
        if case.one_in(size) { case.value(dtype, Values::Wild) } else { case.value(dtype, values) }
    };
    (case.array_of(dtype, &shape, &mut element), case.note(axis))
}

#[test]
fn arg_extremes_break_ties_and_point_at_the_last_nan() {
    check(600, |case| {
        let (x, axis) = lines(case);
        let (largest, last_tie) = (case.pick(&[false, true]), case.pick(&[false, true]));
        let expected = Tensor::of(&x).map_lines(axis, 1, DType::S64, |line| {
            let extreme = line
                .iter()
                .copied()
                .reduce(|a, b| if rank(a, b).is_gt() == largest { a } else { b })
                .unwrap();
            let mut ties = (0..line.len()).filter(|&i| rank(line[i], extreme).is_eq());
            let nan = line.iter().rposition(|value| value.real().is_nan());
            vec![Integer(
                nan.or(if last_tie { ties.next_back() } else { ties.next() }).unwrap() as i128
            )]
        });
        run([&x], |b, [x]| b.arg_extreme(x, axis as isize, largest, last_tie, DType::S64))
            .assert_identical(&expected);
    });
}

fn sorted_positions(line: &[Scalar], descending: bool) -> Vec<usize> {
    let mut positions: Vec<_> = (0..line.len()).collect();
    positions
        .sort_by(|&i, &j| if descending { rank(line[j], line[i]) } else { rank(line[i], line[j]) });
    positions
}

fn assert_sorts(x: &Array, axis: usize, descending: bool, keep: usize) {
    let (values, length, dim) = (Tensor::of(x), x.shape()[axis], axis as isize);
    let positions = |line: Vec<_>| {
        sorted_positions(&line, descending).into_iter().map(|i| Integer(i as i128)).collect()
    };
    let expected = values.map_lines(axis, keep, DType::S64, positions);
    run([x], |b, [x]| b.argsort(x, dim, descending, Some(keep), DType::S64))
        .assert_identical(&expected);
    let sorted =
        |line: Vec<_>| sorted_positions(&line, descending).into_iter().map(|i| line[i]).collect();
    run([x], |b, [x]| b.sort(x, dim, descending)).assert_identical(&values.map_lines(
        axis,
        length,
        x.dtype(),
        sorted,
    ));
}

#[test]
fn sorts_are_stable_with_nan_largest() {
    check(400, |case| {
        let (x, axis) = lines(case);
        let keep = if case.rng.bool() { x.shape()[axis] } else { case.size(x.shape()[axis]) };
        assert_sorts(&x, axis, case.pick(&[false, true]), case.note(keep));
    });
}

#[test]
fn every_short_length_sorts() {
    check(4, |case| {
        for (length, dtype) in
            (1..=300).flat_map(|length| [(length, DType::F32), (length, DType::U64)])
        {
            assert_sorts(&case.array(dtype, &[length], Values::Wild), 0, length % 2 == 0, length);
        }
    });
}

#[test]
fn patterned_inputs_sort() {
    let patterns: [fn(i128) -> i128; 7] = [
        |i| i,
        |i| -i,
        |_| 7,
        |i| (i - 30_000).abs(),
        |i| 1 << (i % 63),
        |i| i128::from(i % 1000 == 0),
        // Wide keys that differ only in the bits that a position would take.
        |i| ((i % 3 - 1) << 62) + i * 7919 % 1009,
    ];
    for (pattern, dtype) in
        patterns.into_iter().flat_map(|pattern| [(pattern, DType::S64), (pattern, DType::F32)])
    {
        let x = Tensor::from_fn(dtype, &[60_001], |index| Integer(pattern(index[0] as i128)))
            .to_array();
        assert_sorts(&x, 0, false, 60_001);
        assert_sorts(&x, 0, true, 10);
    }
}

#[test]
fn a_row_too_long_for_one_task_sorts() {
    check(1, |case| {
        assert_sorts(&case.array(DType::F64, &[1_100_000], Values::Wild), 0, true, 1_050_000)
    });
}

#[test]
fn scans_fold_every_prefix() {
    check(400, |case| {
        let (fold, shape, reverse) =
            (case.pick(Fold::ALL), case.maybe_empty_shape(1), case.pick(&[false, true]));
        let (x, axis) = (foldable(case, fold, &shape), case.rng.usize(..shape.len()));
        let expected =
            Tensor::of(&x).map_lines(case.note(axis), shape[axis], x.dtype(), |mut line| {
                let order: Vec<_> = if reverse {
                    (0..line.len()).rev().collect()
                } else {
                    (0..line.len()).collect()
                };
                order.windows(2).for_each(|pair| {
                    line[pair[1]] = binary(fold.step(), line[pair[0]], line[pair[1]])
                });
                line
            });
        run([&x], |b, [x]| b.scan(fold, x, axis as isize, reverse)).assert_equal(&expected);
    });
}

#[test]
fn a_long_running_sum_does_not_drift() {
    let x = Tensor::from_fn(DType::F32, &[300_000], |_| Real(0.1));
    let expected = Tensor::from_fn(DType::F32, &x.shape, |index| {
        Real(x.values[0].real() * (index[0] + 1) as f64)
    });
    let sums = run([&x.to_array()], |b, [x]| b.scan(Fold::Sum, x, 0, false));
    sums.assert_parts(&expected, |ours, exact| (ours - exact).abs() <= ulp(exact, DType::F32));
}

#[test]
fn ffts_match_the_definition() {
    check(100, |case| {
        let (dtype, inverse, length) =
            (case.pick(&[DType::C64, DType::C128]), case.pick(&[false, true]), case.size(70));
        let (mut shape, axis) = (case.sizes(2, case.budget / 8 / length), case.rng.usize(..3));
        shape.insert(axis, case.rng.usize(1..=length + 2));
        let x = case.array(dtype, &shape, Values::Fractions);
        let (turn, scale) = if inverse { (TAU, 1.0 / length as f64) } else { (-TAU, 1.0) };
        let roots: Vec<_> = (0..length)
            .map(|i| Complex64::from_polar(scale, turn * i as f64 / length as f64))
            .collect();
        let expected = Tensor::of(&x).map_lines(axis, length, dtype, |line| {
            let bin = |k| {
                line.iter()
                    .take(length)
                    .enumerate()
                    .map(|(i, &x)| complex(x) * roots[i * k % length])
                    .sum()
            };
            (0..length).map(bin).map(|z: Complex64| Complex(z.re, z.im)).collect()
        });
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
