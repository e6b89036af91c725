//! Matrix products and their epilogues.

use num_complex::Complex64;
use tenrec_core::DType::{self, *};
use tenrec_core::Scalar::{Complex, Real};
use tenrec_core::build::DotAxes;
use tenrec_core::expr::Form;
use tenrec_core::{Array, Kernel, Spec};

use crate::cases::{Case, Values, check};
use crate::engine::{launch, run, view};
use crate::expressions::{Formula, evaluate};
use crate::numbers::complex;
use crate::tensor::Tensor;

pub const SMALL: Values = Values::Whole(-3, 3);

/// The types of the two operands and the result.
pub fn dtypes(case: &mut Case) -> [DType; 3] {
    let same =
        [F32, F32, F32, F32, F32, F64, F16, BF16, C64, C128, S32, S64].map(|dtype| [dtype; 3]);
    let mixed = [
        [F32, BF16, F32],
        [F32, F16, F32],
        [BF16, F32, F32],
        [F16, BF16, F32],
        [S8, F32, F32],
        [F32, F64, F64],
    ];
    case.pick(&[&same[..], &mixed].concat())
}

/// The shapes of the batch, rows, sum and columns, each of up to two axes.
fn dimensions(case: &mut Case) -> [Vec<usize>; 4] {
    let mut sizes = case.sizes(3, case.budget * 20);
    while sizes.iter().product::<usize>() / sizes.iter().min().unwrap() > case.budget.max(5000) {
        *sizes.iter_mut().max().unwrap() /= 2;
    }
    if case.one_in(4) {
        let side = (case.budget as f64 * 20.0).cbrt() as usize;
        sizes.fill_with(|| case.rng.usize(side / 2..side * 3 / 2));
    }
    let batch = if case.one_in(3) { case.rng.usize(2..6) } else { 1 };
    [batch, sizes[0].div_ceil(batch), sizes[1], sizes[2]].map(|size| match size {
        1 if case.rng.bool() => vec![],
        _ if case.one_in(4) => case.sizes(2, size),
        _ => vec![size],
    })
}

/// `[batch, m, k]` by `[batch, k, n]`, each of those being the merged axes in `dimensions`.
fn product(a: &Array, b: &Array, dimensions: &[Vec<usize>; 4], out: DType) -> Tensor {
    let [_, m, k, n] = dimensions.each_ref().map(|sizes| sizes.iter().product::<usize>());
    let [a, b] = [a, b].map(|x| Tensor::of(x).values.into_iter().map(complex).collect::<Vec<_>>());
    let mut sums = vec![Complex64::ZERO; a.len() / k * n];
    for (row, (sums, factors)) in sums.chunks_mut(n).zip(a.chunks(k)).enumerate() {
        for (factor, terms) in factors.iter().zip(b[row / m * k * n..].chunks(n)) {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
        }
    }
    let mut sums = sums.into_iter().map(|z| Complex(z.re, z.im));
    Tensor::from_fn(out, &[0, 1, 3].map(|i| &dimensions[i][..]).concat(), |_| sums.next().unwrap())
}

fn operands(
    case: &mut Case,
    dtypes: [DType; 2],
    [batch, m, k, n]: &[Vec<usize>; 4],
    values: Values,
) -> [Array; 2] {
    [
        case.array(dtypes[0], &[&batch[..], m, k].concat(), values),
        case.array(dtypes[1], &[&batch[..], k, n].concat(), values),
    ]
}

fn dot(a: &Array, b: &Array, [batch, m, k, _]: &[Vec<usize>; 4], out: DType) -> Tensor {
    let [batch, m, k] = [batch, m, k].map(|sizes| sizes.len() as isize);
    let axes =
        |first| DotAxes { batch: (0..batch).collect(), contracted: (first..first + k).collect() };
    run([a, b], |builder, [a, b]| builder.dot(a, &axes(batch + m), b, &axes(batch), out))
}

#[test]
fn products_of_whole_numbers_are_exact() {
    check(1000, |case| {
        let ([left, right, out], dimensions) = (dtypes(case), dimensions(case));
        let [a, b] = operands(case, [left, right], &dimensions, SMALL);
        dot(&a, &b, &dimensions, out).assert_equal(&product(&a, &b, &dimensions, out));
    });
}

#[test]
fn batches_of_small_matrices_are_exact_in_any_layout() {
    check(200, |case| {
        let dimensions = [9, 35, 35, 35].map(|most| vec![case.rng.usize(2..most)]);
        let [a, b] = operands(case, [F32; 2], &dimensions, SMALL);
        dot(&a, &b, &dimensions, F32).assert_equal(&product(&a, &b, &dimensions, F32));
    });
}

#[test]
fn batches_of_a_few_rows_by_narrow_matrices_are_exact() {
    check(100, |case| {
        let dtype = case.pick(&[F32, F32, F64]);
        let dimensions = [20..60, 1..5, 30..80, 2..34].map(|sizes| vec![case.rng.usize(sizes)]);
        let [a, b] = operands(case, [dtype; 2], &dimensions, SMALL);
        let b = Tensor::of(&b).to_array();
        dot(&a, &b, &dimensions, dtype).assert_equal(&product(&a, &b, &dimensions, dtype));
    });
}

#[test]
fn a_narrow_product_of_negative_zeros_is_a_positive_zero() {
    let filled = |shape: &[usize], value| Tensor::from_fn(F32, shape, |_| Real(value));
    let (a, b) = (filled(&[1, 64], -1.0).to_array(), filled(&[64, 4], 0.0).to_array());
    dot(&a, &b, &[vec![], vec![1], vec![64], vec![4]], F32).assert_identical(&filled(&[1, 4], 0.0));
}

#[test]
fn tall_matrices_and_vectors_are_exact_either_way_round() {
    check(300, |case| {
        let (dtype, batch) = (case.pick(&[F32, F32, F64, BF16]), case.pick(&[1, 1, 3]));
        let tall = case.pick(&[32, 67, 2048, 2051, 4100]);
        let (short, few) = (1 + case.size(69), case.size(18));
        let [m, k, n] = if case.rng.bool() { [few, tall, short] } else { [tall, short, 1] };
        let dimensions = [batch, m, k, n].map(|size| vec![size]);
        let mut pair = operands(case, [dtype; 2], &dimensions, SMALL);
        if case.rng.bool() {
            pair = pair.map(|operand| Tensor::of(&operand).to_array());
        }
        let ([a, b], lane) = (pair, dtype.lane());
        dot(&a, &b, &dimensions, lane).assert_equal(&product(&a, &b, &dimensions, lane));
    });
}

#[test]
fn products_larger_than_a_cache_block_keep_full_precision() {
    for sizes in [
        [1, 1100, 1300],
        [5, 2100, 300],
        [300, 1100, 70],
        [37, 300, 2500],
        [1500, 700, 1],
        [2, 70_000, 2],
        [2, 17_000, 70],
        [50, 5001, 21],
        [57, 16_384, 1],
    ] {
        check(3, |case| {
            let dimensions = [vec![], vec![sizes[0]], vec![sizes[1]], vec![sizes[2]]];
            let weights = case.pick(&[F32, F32, BF16]);
            let [a, b] = operands(case, [F32, weights], &dimensions, Values::Fractions);
            dot(&a, &b, &dimensions, F32)
                .assert_within(&product(&a, &b, &dimensions, F32), 2e-6 * sizes[1] as f64);
        });
    }
}

#[test]
fn large_products_of_bf16_are_exact_in_any_layout() {
    check(120, |case| {
        let depth = [case.pick(&[1, 1, 3]), case.pick(&[32, 33, 70, 126, 800, 2400])];
        let [m, n] = [(); 2].map(|()| case.rng.usize(32..if depth[1] < 800 { 210 } else { 40 }));
        let dimensions = [vec![case.pick(&[1, 1, 2])], vec![m], depth.to_vec(), vec![n]];
        let [mut a, mut b] = operands(case, [BF16; 2], &dimensions, SMALL);
        if !case.one_in(5) {
            a = Tensor::of(&a).to_array();
        }
        if !case.one_in(5) {
            let orders = case.pick(&[[[0, 1, 2, 3]; 2], [[0, 3, 1, 2], [0, 2, 3, 1]]]);
            b = view(&b, |builder, b| builder.transpose(b, &orders[0]));
            b = view(&Tensor::of(&b).to_array(), |builder, b| builder.transpose(b, &orders[1]));
        }
        let out = case.pick(&[F32, BF16]);
        dot(&a, &b, &dimensions, out).assert_equal(&product(&a, &b, &dimensions, out));
    });
}

#[test]
fn products_of_bf16_keep_subnormal_factors_and_sums() {
    let dimensions = [1, 32, 32, 32].map(|size| vec![size]);
    for exponents in [[-130, 60], [60, -130], [-70, -70], [-56, -57], [-56, -56]] {
        // The first two terms of each sum cancel but for their last bit, and the others are zero.
        let [a, b] = [0, 1].map(|i| {
            let leading = [[129.0, 130.0], [129.0, -128.0]][i];
            let scale = 2f64.powi(exponents[i] - 7);
            let value = |step: usize| Real(leading.get(step).map_or(0.0, |x| x * scale));
            Tensor::from_fn(BF16, &[1, 32, 32], |index| value(index[2 - i])).to_array()
        });
        dot(&a, &b, &dimensions, F32).assert_equal(&product(&a, &b, &dimensions, F32));
    }
}

#[test]
fn a_nan_spoils_only_its_own_row() {
    check(60, |case| {
        let dimensions = [1, case.size(40), case.size(300), case.size(70)].map(|size| vec![size]);
        let dtype = case.pick(&[F32, F64]);
        let [a, b] = operands(case, [dtype; 2], &dimensions, SMALL);
        let mut a = Tensor::of(&a);
        let place = case.rng.usize(..a.values.len());
        a.values[place] = Real(f64::NAN);
        let a = a.to_array();
        dot(&a, &b, &dimensions, dtype).assert_equal(&product(&a, &b, &dimensions, dtype));
    });
}

#[test]
fn epilogues_see_the_finished_product() {
    check(400, |case| {
        let (dtypes, dimensions) = (
            case.pick(&[[F32, F32], [F32, F32], [F32, BF16], [F16, F16], [BF16, BF16], [F64, F64]]),
            dimensions(case),
        );
        let ([a, b], lane) = (operands(case, dtypes, &dimensions, SMALL), dtypes[0].lane());
        let (product, mut formula) = (product(&a, &b, &dimensions, lane), Formula::default());
        let shape = product.shape.clone();
        formula.push(Form::Input(0), lane, 9.0 * dimensions[2].iter().product::<usize>() as f64);
        (0..case.rng.usize(..3)).for_each(|_| formula.add_input(case, &shape));
        let last = formula.grow(case, None);
        let Formula { mut expr, inputs, .. } = formula;
        expr.outputs.push(last);
        let values: Vec<_> =
            std::iter::once(product).chain(inputs.iter().map(Tensor::of)).collect();
        let expected = evaluate(&expr, &values, &shape).remove(last);
        let kernel = Kernel::Dot {
            batch: dimensions[0].len(),
            contracted: dimensions[2].len(),
            epilogue: Some(expr),
        };
        let result = launch(
            &case.note(kernel),
            &[vec![a, b], inputs].concat(),
            &[Spec::new(expected.dtype, &shape).unwrap()],
        );
        result[0]
            .assert_equal(&Tensor::from_fn(expected.dtype, &shape, |index| expected.at(index)));
    });
}

#[test]
fn deep_products_with_dense_columns_are_exact() {
    check(12, |case| {
        let (m, channels, n) =
            (case.rng.usize(17..70), case.rng.usize(57..150), case.rng.usize(70..90));
        let dimensions = [vec![], vec![m], vec![3, 3, channels], vec![n]];
        // The layouts of a channels-last convolution's windows, and of its filters in PyTorch's order.
        let a = case.array(F32, &[m, 3, 3, channels], SMALL);
        let (a, b) = (Tensor::of(&a).to_array(), case.array(F32, &[n, channels, 3, 3], SMALL));
        let b = view(&Tensor::of(&b).to_array(), |builder, b| builder.transpose(b, &[2, 3, 1, 0]));
        dot(&a, &b, &dimensions, F32).assert_equal(&product(&a, &b, &dimensions, F32));
    });
}

#[test]
fn batches_of_tiny_matrices_are_exact() {
    check(60, |case| {
        let dimensions = [50, case.size(5), case.size(4), case.size(4)].map(|size| vec![size]);
        let [a, b] =
            operands(case, [F32; 2], &dimensions, SMALL).map(|x| Tensor::of(&x).to_array());
        dot(&a, &b, &dimensions, F32).assert_equal(&product(&a, &b, &dimensions, F32));
    });
}

#[test]
fn thin_products_of_dense_operands_are_exact() {
    check(300, |case| {
        let sizes = match case.rng.u8(..3) {
            0 => [case.rng.usize(60..3000), case.rng.usize(2..6), case.rng.usize(2..6)],
            1 => [case.rng.usize(60..200), case.rng.usize(60..700), case.rng.usize(2..8)],
            _ => [case.rng.usize(1..35), case.rng.usize(2..400), case.rng.usize(14..300)],
        };
        let dimensions = [vec![], vec![sizes[0]], vec![sizes[1]], vec![sizes[2]]];
        let dtypes = case.pick(&[[F32, F32], [F32, F32], [F32, BF16], [F64, F64]]);
        let [a, b] = operands(case, dtypes, &dimensions, SMALL);
        let (a, b) =
            (Tensor::of(&a).to_array(), if case.one_in(3) { b } else { Tensor::of(&b).to_array() });
        dot(&a, &b, &dimensions, dtypes[0]).assert_equal(&product(&a, &b, &dimensions, dtypes[0]));
    });
}

#[test]
fn few_rows_by_a_matrix_with_gaps_both_ways_are_exact() {
    check(60, |case| {
        let (dtype, [m, k, n]) =
            (case.pick(&[F32, F64, BF16]), [6, 200, 200].map(|most| case.size(most)));
        let (a, whole) = (case.array(dtype, &[m, k], SMALL), case.array(dtype, &[k, 2 * n], SMALL));
        let b = view(&whole, |b, x| b.slice(x, &[0, 1], &[isize::MAX; 2], &[1, 2]));
        let (dimensions, lane) = ([vec![], vec![m], vec![k], vec![n]], dtype.lane());
        dot(&a, &b, &dimensions, lane).assert_equal(&product(&a, &b, &dimensions, lane));
    });
}

#[test]
fn products_with_every_other_column_are_exact() {
    check(30, |case| {
        let dtype = case.pick(&[F32, F64, F16, BF16, S32]);
        let [m, k, n] = [5..40, 1..40, 8..90].map(|sizes| case.rng.usize(sizes));
        let (a, whole) =
            (case.array(dtype, &[m, k], SMALL), case.array(dtype, &[k, 2 * n - 1], SMALL));
        let b = view(&whole, |b, x| b.slice(x, &[0, 0], &[isize::MAX; 2], &[1, 2]));
        let (dimensions, out) = ([vec![], vec![m], vec![k], vec![n]], dtype.lane());
        dot(&a, &b, &dimensions, out).assert_equal(&product(&a, &b, &dimensions, out));
    });
}

#[test]
fn few_rows_by_dense_columns_are_exact() {
    check(150, |case| {
        let [m, k, n] = [case.size(16), case.rng.usize(16..500), case.rng.usize(2..150)];
        let dimensions = [vec![], vec![m], vec![k], vec![n]];
        let dtypes = case.pick(&[[F32, F32], [F32, BF16], [F32, F16], [F64, F64]]);
        let (a, b) = (case.array(dtypes[0], &[m, k], SMALL), case.array(dtypes[1], &[n, k], SMALL));
        let b = view(&Tensor::of(&b).to_array(), |builder, b| builder.transpose(b, &[1, 0]));
        dot(&a, &b, &dimensions, dtypes[0]).assert_equal(&product(&a, &b, &dimensions, dtypes[0]));
    });
}

#[test]
fn inner_products_of_long_rows_are_exact() {
    check(40, |case| {
        let (count, length) = (case.size(5), case.rng.usize(250..260) * case.size(40));
        let (dtype, dimensions) =
            (case.pick(&[F32, F64]), [vec![count], vec![], vec![length], vec![]]);
        let [a, b] =
            operands(case, [dtype; 2], &dimensions, SMALL).map(|x| Tensor::of(&x).to_array());
        dot(&a, &b, &dimensions, dtype).assert_equal(&product(&a, &b, &dimensions, dtype));
    });
}

#[test]
fn few_rows_by_interleaved_heads_are_exact() {
    check(150, |case| {
        let (sets, heads, m) = (case.size(3), case.rng.usize(2..8), case.size(8));
        let (positions, features) = (case.size(400), case.pick(&[16, 20, 48, 64, 128]));
        let dtypes = case.pick(&[[F32, F32], [F32, F32], [BF16, BF16], [F64, F64]]);
        let cache = case.array(dtypes[1], &[sets, positions, heads, features], SMALL);
        let (order, [k, n]) = case
            .pick(&[([0, 2, 3, 1], [features, positions]), ([0, 2, 1, 3], [positions, features])]);
        let b = view(&Tensor::of(&cache).to_array(), |builder, b| builder.transpose(b, &order));
        let a = case.array(dtypes[0], &[sets, heads, m, k], SMALL);
        let (dimensions, out) = ([vec![sets, heads], vec![m], vec![k], vec![n]], dtypes[0].lane());
        dot(&a, &b, &dimensions, out).assert_equal(&product(&a, &b, &dimensions, out));
    });
}
