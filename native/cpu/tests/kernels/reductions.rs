//! Folds over any axes.

use std::cmp::Ordering;

use tenrec_core::Scalar::{Complex, Integer, Real};
use tenrec_core::build::Aggregate;
use tenrec_core::expr::{Binary, Fold};
use tenrec_core::{Array, DType};

use crate::cases::{Case, Values, check, signed};
use crate::engine::run;
use crate::numbers::{binary, is_true, ulp};
use crate::tensor::Tensor;

/// An array of a type that `fold` takes, whose folds are exact in any order.
pub fn foldable(case: &mut Case, fold: Fold, shape: &[usize]) -> Array {
    let dtype = case.dtype(|dtype| fold.step().accepts(dtype.kind()));
    let (size, has_nans) = (shape.iter().product::<usize>(), case.one_in(4));
    case.array_of(dtype, shape, &mut |case| match fold {
        // Odd factors never wrap to zero.
        Fold::Product if dtype.is_integer() => Integer(case.rng.i128(..) | 1),
        Fold::Product if dtype.is_complex() => {
            [Complex(0.0, 1.0), Complex(-1.0, 0.0)][case.rng.usize(..2)]
        }
        _ if has_nans
            && !dtype.is_integer()
            && !dtype.is_complex()
            && case.one_in(size.div_ceil(2).max(1)) =>
        {
            Real(f64::NAN)
        }
        Fold::Product => Real(if case.rng.bool() { 1.0 } else { -1.0 }),
        Fold::Sum if !dtype.is_integer() => case.value(dtype, Values::Whole(-8, 8)),
        _ => case.value(dtype, Values::Fractions),
    })
}

pub fn some_axes(case: &mut Case, rank: usize) -> Vec<usize> {
    let mut axes = case.permutation(rank);
    axes.truncate(if case.rng.bool() { 1 } else { case.rng.usize(..=rank) });
    case.note(axes)
}

#[test]
fn folds_cover_any_axes() {
    check(1000, |case| {
        let fold = case.pick(Fold::ALL);
        let shape = if matches!(fold, Fold::Sum | Fold::Product) {
            case.maybe_empty_shape(0)
        } else {
            case.shape(0)
        };
        let (x, axes) = (foldable(case, fold, &shape), some_axes(case, shape.len()));
        let out = case.pick(&[x.dtype(), x.dtype().lane()]);
        let folded =
            run([&x], |b, [x]| b.reduce(Aggregate::Fold(fold), x, &signed(&axes), true, out));
        folded.assert_equal(&Tensor::of(&x).fold(fold, &axes, out));
    });
}

#[test]
fn all_and_any_find_a_rare_exception() {
    check(200, |case| {
        let (dtype, shape, all) = (case.dtype(|_| true), case.shape(0), case.pick(&[false, true]));
        let (rarity, axes) = (case.size(shape.iter().product()), some_axes(case, shape.len()));
        let x = case.array_of(dtype, &shape, &mut |case| {
            if case.one_in(rarity) == all { Integer(0) } else { Integer(1) }
        });
        let values = Tensor::of(&x);
        let truths =
            Tensor::from_fn(DType::U8, &shape, |index| Integer(is_true(values.at(index)).into()));
        let (aggregate, fold) =
            if all { (Aggregate::All, Fold::Min) } else { (Aggregate::Any, Fold::Max) };
        let folded = run([&x], |b, [x]| b.reduce(aggregate, x, &signed(&axes), true, DType::U8));
        folded.assert_identical(&truths.fold(fold, &axes, DType::U8));
    });
}

#[test]
fn the_extremes_of_many_narrow_integers_are_found_along_either_axis() {
    check(120, |case| {
        let (fold, axes) = (case.pick(&[Fold::Min, Fold::Max]), some_axes(case, 2));
        let rows = case.pick(&[3, 70, 3001]);
        let shape = [rows, 9000 / rows + case.rng.usize(1..40)];
        let dtype = case.dtype(DType::is_narrow_integer);
        let x = case.array(dtype, &shape, Values::Wild);
        let folded =
            run([&x], |b, [x]| b.reduce(Aggregate::Fold(fold), x, &signed(&axes), true, dtype));
        folded.assert_identical(&Tensor::of(&x).fold(fold, &axes, dtype));
    });
}

#[test]
fn long_float_sums_stay_accurate_in_every_direction() {
    for (shape, axis) in
        [([1, 1_000_000], 1), ([400_000, 3], 0), ([30_000, 40], 0), ([3, 400_000], 1)]
    {
        for dtype in [DType::F32, DType::BF16] {
            let x = Tensor::from_fn(dtype, &shape, |index| {
                Real(0.1 + (index[axis] % 7) as f64 / 1000.0)
            });
            let sums = run([&x.to_array()], |b, [x]| {
                b.reduce(Aggregate::Fold(Fold::Sum), x, &[axis as isize], true, dtype)
            });
            let ulps = if dtype == DType::F32 { 32.0 } else { 1.0 };
            sums.assert_parts(&x.fold(Fold::Sum, &[axis], dtype), |ours, exact| {
                (ours - exact).abs() <= ulps * ulp(exact, dtype)
            });
        }
    }
}

#[test]
fn inexact_sums_have_the_same_bits_on_any_number_of_threads() {
    check(40, |case| {
        case.budget = 300_000;
        let shape = case.shape(1);
        let (x, axes) =
            (case.array(DType::F32, &shape, Values::Fractions), some_axes(case, shape.len()));
        let expected = Tensor::of(&x).fold(Fold::Sum, &axes, DType::F32);
        let sums = run([&x], |b, [x]| {
            b.reduce(Aggregate::Fold(Fold::Sum), x, &signed(&axes), true, DType::F32)
        });
        sums.assert_within(&expected, 4e-6 * (x.size() / expected.values.len()) as f64);
    });
}

#[test]
fn an_extreme_of_zero_has_the_sign_of_the_first() {
    check(200, |case| {
        let (dtype, length) = (case.pick(&[DType::F32, DType::F64]), case.rng.usize(16..700));
        let (fold, other) = case.pick(&[(Fold::Max, -1.0), (Fold::Min, 1.0)]);
        let (first, zero) = (case.rng.usize(..length), case.pick(&[0.0, -0.0]));
        let row = Tensor::from_fn(dtype, &[length], |index| match index[0].cmp(&first) {
            Ordering::Less => Real(other),
            Ordering::Equal => Real(zero),
            Ordering::Greater => Real(-zero),
        });
        run([&row.to_array()], |b, [x]| b.reduce(Aggregate::Fold(fold), x, &[0], false, dtype))
            .assert_identical(&Tensor::from_fn(dtype, &[], |_| Real(zero)));
    });
}

#[test]
fn short_groups_are_summed_and_scaled() {
    check(40, |case| {
        let (size, dtype) =
            (case.rng.usize(2..33), case.pick(&[DType::F32, DType::F64, DType::S32]));
        let (images, groups) = (case.size(3), case.rng.usize(2..40));
        let shape = [images, 20_000usize.div_ceil(size * groups).max(17), groups, size];
        let x = Tensor::of(&case.array(dtype, &shape, Values::Whole(-8, 8)));
        let (dense, sums) = (x.to_array(), x.fold(Fold::Sum, &[1, 3], dtype));
        run([&dense], |b, [x]| b.reduce(Aggregate::Fold(Fold::Sum), x, &[1, 3], true, dtype))
            .assert_equal(&sums);

        let scales = case.array(dtype, &[images, 1, groups, 1], Values::Whole(-8, 8));
        let by = Tensor::of(&scales);
        let scaled = |i: &[usize]| binary(Binary::Multiply, x.at(i), by.at(&[i[0], 0, i[2], 0]));
        run([&dense, &scales], |b, [x, by]| b.binary(Binary::Multiply, x, by, dtype))
            .assert_equal(&Tensor::from_fn(dtype, &shape, scaled));
    });
}

#[test]
fn many_matrices_of_short_rows_are_summed_down() {
    check(40, |case| {
        let (rows, dtype) = (case.pick(&[32, 67, 2051]), case.pick(&[DType::F32, DType::F64]));
        let shape = [4500usize.div_ceil(rows), rows, case.rng.usize(3..9)];
        let x = Tensor::of(&case.array(dtype, &shape, Values::Whole(-8, 8)));
        let zeros = Tensor::from_fn(dtype, &shape, |_| Real(-0.0));
        let sum = |x: &Tensor| {
            run([&x.to_array()], |b, [x]| {
                b.reduce(Aggregate::Fold(Fold::Sum), x, &[1], true, dtype)
            })
        };
        sum(&x).assert_equal(&x.fold(Fold::Sum, &[1], dtype));
        sum(&zeros)
            .assert_identical(&Tensor::from_fn(dtype, &[shape[0], 1, shape[2]], |_| Real(-0.0)));
    });
}

#[test]
fn long_sums_down_matrices_of_short_rows_stay_accurate() {
    let x = Tensor::from_fn(DType::F32, &[2, 2048, 4], |_| Real(0.1));
    let sums = run([&x.to_array()], |b, [x]| {
        b.reduce(Aggregate::Fold(Fold::Sum), x, &[1], true, DType::F32)
    });
    for sum in sums.values {
        assert!((sum.real() / 204.8 - 1.0).abs() < 1e-6, "{sum:?}");
    }
}

#[test]
fn a_row_has_the_same_sum_in_any_company() {
    check(30, |case| {
        let shape = [case.rng.usize(2..12), case.pick(&[130, 1000, 4096])];
        let x = Tensor::of(&case.array(DType::F32, &shape, Values::Fractions));
        let sum = |x: &Tensor| {
            run([&x.to_array()], |b, [x]| {
                b.reduce(Aggregate::Fold(Fold::Sum), x, &[1], false, DType::F32)
            })
        };
        let alone =
            |row: usize| sum(&Tensor::from_fn(DType::F32, &[1, shape[1]], |i| x.at(&[row, i[1]])));
        sum(&x)
            .assert_identical(&Tensor::from_fn(DType::F32, &shape[..1], |i| alone(i[0]).values[0]));
    });
}

#[test]
fn every_block_of_a_long_row_is_summed_once() {
    for shape in [[1, 3 * 4096], [1, 4 * 4096 + 1], [2, 7 * 4096 - 1], [5, 9 * 4096 + 40]] {
        let x = Tensor::from_fn(DType::F32, &shape, |i| Integer((i[0] + i[1] / 100 % 97) as i128));
        run([&x.to_array()], |b, [x]| {
            b.reduce(Aggregate::Fold(Fold::Sum), x, &[1], true, DType::F32)
        })
        .assert_equal(&x.fold(Fold::Sum, &[1], DType::F32));
    }
}

#[test]
fn rows_of_any_length_count_each_element_once_and_keep_a_negative_zero() {
    for (dtype, cols) in
        [DType::F32, DType::F64].into_iter().flat_map(|t| (30..100).map(move |n| (t, n)))
    {
        let x = Tensor::from_fn(dtype, &[7, cols], |i| match i[0] {
            1 | 5 => Real(-0.0),
            2 if i[1] == cols - 3 => Real(f64::INFINITY),
            row => Real((row + i[1] * i[1]) as f64),
        });
        let row_sum = |i: &[usize]| Real((0..cols).map(|col| x.at(&[i[0], col]).real()).sum());
        run([&x.to_array()], |b, [x]| b.reduce(Aggregate::Fold(Fold::Sum), x, &[1], false, dtype))
            .assert_identical(&Tensor::from_fn(dtype, &[7], row_sum));
    }
}
