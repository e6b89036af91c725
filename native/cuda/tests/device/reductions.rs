//! Reductions, folds along rows, and windows.

use tenrec_core::build::{Aggregate, Padding, Window};
use tenrec_core::expr::{Binary, Fold, Unary};
use tenrec_core::{Builder, DType, DType::*, Result, Scalar, Value};

use crate::arrays::{below, noise, random, tabulate};
use crate::harness::{agree, agree_fused, both_fail};

const SUM: Aggregate = Aggregate::Fold(Fold::Sum);

#[test]
fn sums_over_any_axes() {
    let cases: &[(&[usize], &[isize])] = &[
        (&[1], &[0]),
        (&[1027], &[0]),
        (&[70_001], &[0]),
        (&[300, 8], &[1]),
        (&[9, 1500], &[1]),
        (&[3, 40_000], &[1]),
        (&[700, 132], &[0]),
        (&[9000, 3], &[0]),
        (&[2, 9000], &[0]),
        (&[5, 6, 7, 8], &[0, 2]),
        (&[5, 6, 7, 8], &[1, 3]),
    ];
    for &(shape, axes) in cases {
        agree(0.0, &[random(S32, shape, 1)], |b, x| {
            Ok(vec![b.reduce(SUM, x[0], axes, false, S32)?])
        });
    }
}

#[test]
fn every_fold_in_narrow_and_wide_types() {
    use Fold::*;
    let folds = [
        (Sum, F16, F16),
        (Sum, U8, U32),
        (Sum, C128, C128),
        (Product, C64, C64),
        (Product, S64, S64),
        (Min, U64, U64),
        (Max, S8, S8),
    ];
    for (fold, dtype, out) in folds {
        agree(2e-3, &[random(dtype, &[3, 48], 1)], |b, x| {
            Ok(vec![b.reduce(Aggregate::Fold(fold), x[0], &[1], true, out)?])
        });
    }
    let with_nan = tabulate(F32, &[4, 600], |i| {
        Scalar::Real(if i == 1300 { f64::NAN } else { i as f64 % 97.0 - 200.0 })
    });
    agree(0.0, &[with_nan], |b, x| {
        [Aggregate::Fold(Min), Aggregate::Fold(Max), Aggregate::All]
            .map(|how| b.reduce(how, x[0], &[1], false, F32))
            .into_iter()
            .collect()
    });
}

#[test]
fn long_float_sums_stay_accurate() {
    let tenths = tabulate(F32, &[50_000, 4], |_| Scalar::Real(0.1));
    agree(5e-6, &[tenths], |b, x| {
        Ok(vec![b.reduce(SUM, x[0], &[0, 1], false, F32)?, b.reduce(SUM, x[0], &[0], false, F32)?])
    });
}

#[test]
fn extremes_break_ties_and_find_nan() {
    for (shape, axis) in [([7, 50], 1), ([2, 40_000], 1), ([600, 8], 0), ([7, 1], 1)] {
        let value = |i| if i % 20_011 == 107 { f64::NAN } else { (noise(1, i) % 9) as f64 };
        agree(0.0, &[tabulate(F32, &shape, |i| Scalar::Real(value(i)))], |b, x| {
            Ok(vec![
                b.arg_extreme(x[0], axis, true, false, S64)?,
                b.arg_extreme(x[0], axis, false, true, S64)?,
            ])
        });
    }
    agree(0.0, &[random(U64, &[3, 90], 1)], |b, x| {
        Ok(vec![b.arg_extreme(x[0], 1, true, true, S64)?])
    });
}

/// Also gives the rows' sums, which are constant along them.
fn softmax(b: &mut Builder, x: Value, dtype: DType) -> Result<Vec<Value>> {
    let largest = b.reduce(Aggregate::Fold(Fold::Max), x, &[-1], true, dtype)?;
    let shifted = b.binary(Binary::Subtract, x, largest, dtype)?;
    let powers = b.unary(Unary::Exp, shifted, dtype)?;
    let sums = b.reduce(SUM, powers, &[-1], true, dtype)?;
    Ok(vec![b.binary(Binary::Divide, powers, sums, dtype)?, sums])
}

#[test]
fn softmax_of_short_and_long_rows() {
    for shape in [
        [300, 4],
        [37, 5],
        [9, 128],
        [5, 1024],
        [3, 777],
        [2, 8192],
        [1, 8197],
        [2, 20_000],
        [2, 3001],
    ] {
        agree_fused(-2e-5, &[random(F32, &shape, 1)], |b, x| softmax(b, x[0], F32));
    }
    agree_fused(1e-2, &[random(BF16, &[2, 3, 264], 1)], |b, x| softmax(b, x[0], BF16));
}

#[test]
fn layer_norm_and_gelu() {
    agree_fused(1e-5, &[random(F32, &[2, 9, 384], 1), random(F32, &[384], 2)], |b, x| {
        let mean = |b: &mut Builder, x| {
            let (sum, count) =
                (b.reduce(SUM, x, &[-1], true, F32)?, b.full(Scalar::Real(384.0), F32, &[])?);
            b.binary(Binary::Divide, sum, count, F32)
        };
        let centre = mean(b, x[0])?;
        let centred = b.binary(Binary::Subtract, x[0], centre, F32)?;
        let squares = b.binary(Binary::Multiply, centred, centred, F32)?;
        let variance = mean(b, squares)?;
        let scale = b.unary(Unary::Rsqrt, variance, F32)?;
        let normed = b.binary(Binary::Multiply, centred, scale, F32)?;
        let weighted = b.binary(Binary::Multiply, normed, x[1], F32)?;
        let gate = b.unary(Unary::Erf, weighted, F32)?;
        Ok(vec![b.binary(Binary::Multiply, weighted, gate, F32)?])
    });
}

#[test]
fn dividing_by_a_row_sum_fails_only_if_that_is_zero() {
    let share = |b: &mut Builder, x: &[Value]| {
        let sums = b.reduce(SUM, x[0], &[1], true, S32)?;
        Ok(vec![b.binary(Binary::Quotient, x[0], sums, S32)?])
    };
    agree_fused(0.0, &[below(50, S32, &[3, 12], 1)], share);
    both_fail("integer division by zero", &[below(1, S32, &[3, 12], 1)], share);
}

#[test]
fn windows_and_their_scatters() {
    let edge = |low, high| Padding { low, high, interior: 0 };
    let window = Window {
        shape: [1, 3, 2][..].into(),
        steps: [1, 2, 1][..].into(),
        dilations: [1, 1, 1][..].into(),
        padding: vec![edge(0, 0), edge(1, 4), edge(-1, 1)],
    };
    for dtype in [F32, S64] {
        agree(
            0.0,
            &[
                below(4, dtype, &[3, 20, 15], 1),
                below(9, dtype, &[3, 12, 14], 2),
                below(9, dtype, &[], 3),
            ],
            |b, x| {
                Ok(vec![
                    b.window_fold(Fold::Max, x[0], &window, dtype)?,
                    b.window_scatter([x[0], x[1], x[2]], dtype == F32, &window, dtype)?,
                ])
            },
        );
    }
}
