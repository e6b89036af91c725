//! Matrix products, their epilogues, and convolution.

use num_complex::Complex64;
use tenrec_core::DType::{self, *};
use tenrec_core::Scalar::{Complex, Integer, Real};
use tenrec_core::build::{Conv, DotAxes, Padding};
use tenrec_core::expr::Form;
use tenrec_core::{Array, Kernel, Spec};

use crate::cases::{Case, Values, check, signed};
use crate::copies::{padded_size, unpadded};
use crate::engine::{launch, run, view};
use crate::expressions::{Formula, evaluate};
use crate::numbers::complex;
use crate::tensor::{Tensor, each_index};

const SMALL: Values = Values::Whole(-3, 3);

/// The types of the two operands and the result.
fn dtypes(case: &mut Case) -> [DType; 3] {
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
            case.pick(&[[F32, F32], [F32, F32], [F32, BF16], [F16, F16], [F64, F64]]),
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

/// An array of `shape` once its axes are put in `order`, and that view of it.
fn permuted(case: &mut Case, dtype: DType, shape: &[usize], order: &[usize]) -> (Array, Tensor) {
    let mut stored = vec![0; shape.len()];
    order.iter().zip(shape).for_each(|(&axis, &size)| stored[axis] = size);
    let array = case.array(dtype, &stored, SMALL);
    let logical = Tensor::of(&view(&array, |b, x| b.transpose(x, &signed(order))));
    (array, logical)
}

/// The result as `[image, filter, place..]`, whatever order it is made in.
pub fn convolution(operands: [&Array; 2], conv: &Conv, out: DType) -> Tensor {
    run(operands, |b, [x, kernel]| {
        let result = b.conv(x, kernel, conv, out)?;
        b.transpose(result, &conv.permutations[2])
    })
}

#[test]
fn convolutions_take_every_option() {
    check(300, |case| {
        let ([left, right, out], spatial) = (dtypes(case), case.pick(&[1, 2, 2, 2, 3]));
        let (by_feature, by_batch) = case.pick(&[(1, 1), (1, 1), (1, 1), (2, 1), (5, 1), (1, 2)]);
        let (images, channels, filters) =
            (case.size(2), case.size(case.budget.isqrt().min(20)), case.size(20));
        let mut few = |most: usize| (0..spatial).map(|_| case.size(most)).collect::<Vec<_>>();
        let (field, steps, dilations, spread) = (few(3), few(2), few(2), few(2));
        let mut sizes =
            case.sizes(spatial, case.budget / (images * channels * filters * spatial * by_feature));
        (0..spatial).for_each(|i| sizes[i] += field[i] * dilations[i] - dilations[i] + 1);
        let edges = |spread: &usize| Padding {
            low: case.rng.isize(-1..2),
            high: case.rng.isize(0..2),
            interior: *spread as isize - 1,
        };
        let padding: Vec<_> = spread.iter().map(edges).collect();
        let channels_last = [&[0, spatial + 1][..], &(1..=spatial).collect::<Vec<_>>()].concat();
        let usual = if case.rng.bool() { channels_last } else { (0..spatial + 2).collect() };
        let orders = [4, 2, 4].map(|odds| {
            if case.one_in(odds) { case.permutation(spatial + 2) } else { usual.clone() }
        });

        let groups = by_feature * by_batch;
        let (x, input) = permuted(
            case,
            left,
            &[&[images * by_batch, channels * by_feature], &sizes[..]].concat(),
            &orders[0],
        );
        let (kernel, weights) = permuted(
            case,
            right,
            &[&[filters * groups, channels], &field[..]].concat(),
            &orders[1],
        );
        let places = (0..spatial).map(|i| {
            (padded_size(sizes[i], padding[i]) - (field[i] - 1) * dilations[i]).div_ceil(steps[i])
        });
        let shape: Vec<_> = [images, filters * groups].into_iter().chain(places).collect();
        let expected = Tensor::from_fn(out, &shape, |index| {
            let (group, mut sum) = (index[1] / filters, Complex64::ZERO);
            each_index(&field, |tap| {
                let origin = |i: usize| {
                    unpadded(index[i + 2] * steps[i] + tap[i] * dilations[i], padding[i], sizes[i])
                };
                let Some(origin) = (0..spatial).map(origin).collect::<Option<Vec<_>>>() else {
                    return;
                };
                let (mut from, mut by) = (
                    [&[group % by_batch * images + index[0], 0], &origin[..]].concat(),
                    [&[index[1], 0], tap].concat(),
                );
                for channel in 0..channels {
                    (from[1], by[1]) = (group % by_feature * channels + channel, channel);
                    sum += complex(input.at(&from)) * complex(weights.at(&by));
                }
            });
            if out.is_integer() { Integer(sum.re as i128) } else { Complex(sum.re, sum.im) }
        });
        let conv = case.note(Conv {
            steps: steps[..].into(),
            padding: padding.clone(),
            kernel_dilations: dilations[..].into(),
            feature_groups: by_feature,
            batch_groups: by_batch,
            permutations: orders.each_ref().map(|order| signed(order)),
        });
        let result = convolution([&x, &kernel], &conv, out);
        result.assert_equal(&expected);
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
fn depthwise_convolutions_are_exact_in_either_layout() {
    check(60, |case| {
        let (groups, step, field) =
            (case.rng.usize(2..40), case.size(2), [case.size(5), case.size(5)]);
        let places = [case.size(9), case.rng.usize(1..40)];
        let [height, width] = [0, 1].map(|i| (places[i] - 1) * step + field[i]);
        let order = case.pick(&[[0, 1, 2, 3], [0, 3, 1, 2]]);
        let mut dense = |shape: &[usize]| {
            let (array, logical) = permuted(case, F32, shape, &order);
            (Tensor::of(&array).to_array(), logical)
        };
        let ((x, input), (kernel, weights)) =
            (dense(&[2, groups, height, width]), dense(&[groups, 1, field[0], field[1]]));
        let expected = Tensor::from_fn(F32, &[2, groups, places[0], places[1]], |i| {
            let mut sum = 0.0;
            each_index(&field, |tap| {
                let pixel = input.at(&[i[0], i[1], i[2] * step + tap[0], i[3] * step + tap[1]]);
                sum += pixel.real() * weights.at(&[i[1], 0, tap[0], tap[1]]).real();
            });
            Real(sum)
        });
        let conv = case.note(Conv {
            steps: [step; 2][..].into(),
            padding: vec![Padding::default(); 2],
            kernel_dilations: [1, 1][..].into(),
            feature_groups: groups,
            batch_groups: 1,
            permutations: [0; 3].map(|_| signed(&order)),
        });
        let result = convolution([&x, &kernel], &conv, F32);
        result.assert_equal(&expected);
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
fn a_depthwise_convolution_rounds_alike_with_channels_first_or_last() {
    check(10, |case| {
        let field = case.pick(&[[1, 4], [4, 1], [3, 3]]);
        let [x, kernel] = [[1, 6, 25, 28], [6, 1, field[0], field[1]]]
            .map(|shape| Tensor::of(&case.array(F32, &shape, Values::Fractions)).to_array());
        let [first, last] = [[0, 1, 2, 3], [0, 3, 1, 2]].map(|order| {
            let conv = Conv {
                steps: [1, 1][..].into(),
                padding: vec![Padding::default(); 2],
                kernel_dilations: [1, 1][..].into(),
                feature_groups: 6,
                batch_groups: 1,
                permutations: [[0, 1, 2, 3], [0, 1, 2, 3], order].map(|order| signed(&order)),
            };
            convolution([&x, &kernel], &conv, F32)
        });
        first.assert_identical(&last);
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
