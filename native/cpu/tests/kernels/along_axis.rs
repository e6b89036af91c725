//! Arg-extremes, sorts and scans.

use tenrec_core::Scalar::{self, Integer, Real};
use tenrec_core::expr::Fold;
use tenrec_core::{Array, DType};

use crate::cases::{Case, Values, check};
use crate::engine::run;
use crate::numbers::{binary, rank, ulp};
use crate::reductions::foldable;
use crate::tensor::Tensor;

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
        assert_arg_extremes(case, &x, axis);
    });
}

#[test]
fn many_short_rows_each_have_their_own_extreme() {
    check(80, |case| {
        let dtype = case.pick(&[DType::F32, DType::F64, DType::S32, DType::U64]);
        let (shape, values) = (
            [case.size(2500), case.rng.usize(1..34)],
            case.pick(&[Values::Wild, Values::Whole(-2, 2)]),
        );
        let x = case.array(dtype, &shape, values);
        assert_arg_extremes(case, &x, 1);
    });
    // A long row's last piece is a short one.
    check(20, |case| {
        let length = (1 << 15) + case.rng.usize(1..32);
        let x = Tensor::from_fn(DType::F32, &[2, length], |i| {
            Integer(i[1].min(length - 1 - i[0]) as i128)
        });
        assert_arg_extremes(case, &x.to_array(), 1);
    });
}

#[test]
fn long_lines_of_narrow_integers_have_their_extremes() {
    check(120, |case| {
        let (dtype, axis) = (case.dtype(DType::is_narrow_integer), case.rng.usize(..2));
        let mut shape = [case.size(5); 2];
        shape[axis] = case.pick(&[120, 1000, 2040, 1 << 15]) + case.rng.usize(..40);
        let values = case.pick(&[Values::Wild, Values::Whole(0, 2)]);
        let x = case.array(dtype, &shape, values);
        assert_arg_extremes(case, &x, axis);
    });
}

#[test]
fn a_few_ties_anywhere_in_long_rows_of_floats_are_told_apart() {
    check(300, |case| {
        let (dtype, length) = (case.pick(&[DType::F32, DType::F64]), case.rng.usize(32..700));
        let rare = case.pick(&[
            [1.0, -1.0],
            [0.0, -0.0],
            [f64::NAN, 1.0],
            [f64::INFINITY, f64::NEG_INFINITY],
        ]);
        let usual = case.pick(&[-0.5, 0.5]);
        let x = Tensor::from_fn(dtype, &[6, length], |_| {
            Real(if case.one_in(length / 4) { rare[case.rng.usize(..2)] } else { usual })
        });
        assert_arg_extremes(case, &x.to_array(), 1);
    });
}

fn assert_arg_extremes(case: &mut Case, x: &Array, axis: usize) {
    let (largest, last_tie) = (case.pick(&[false, true]), case.pick(&[false, true]));
    let expected = Tensor::of(x).map_lines(axis, 1, DType::S64, |line| {
        let extreme = line
            .iter()
            .copied()
            .reduce(|a, b| if rank(a, b).is_gt() == largest { a } else { b })
            .unwrap();
        let mut ties = (0..line.len()).filter(|&i| rank(line[i], extreme).is_eq());
        let nan = line.iter().rposition(|value| value.real().is_nan());
        vec![
            Integer(nan.or(if last_tie { ties.next_back() } else { ties.next() }).unwrap() as i128),
        ]
    });
    run([x], |b, [x]| b.arg_extreme(x, axis as isize, largest, last_tie, DType::S64))
        .assert_identical(&expected);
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
fn long_rows_each_carry_their_own_total() {
    check(12, |case| {
        let (fold, dtype) =
            (case.pick(&[Fold::Sum, Fold::Max]), case.pick(&[DType::F32, DType::F64]));
        let shape = [case.rng.usize(4..40), case.rng.usize(8190..17000)];
        let x = case.array(dtype, &shape, Values::Whole(-900, 900));
        let expected = Tensor::of(&x).map_lines(1, shape[1], dtype, |mut line| {
            (1..line.len()).for_each(|i| line[i] = binary(fold.step(), line[i - 1], line[i]));
            line
        });
        run([&x], |b, [x]| b.scan(fold, x, 1, false)).assert_equal(&expected);
    });
}
