//! Convolution.

use num_complex::Complex64;
use tenrec_core::Array;
use tenrec_core::DType::{self, F32};
use tenrec_core::Scalar::{Complex, Integer, Real};
use tenrec_core::build::{Conv, Padding};

use crate::cases::{Case, Values, check, signed};
use crate::copies::{padded_size, unpadded};
use crate::engine::{run, view};
use crate::numbers::complex;
use crate::products::{SMALL, dtypes};
use crate::tensor::{Tensor, each_index};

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

/// Over two axes, with no padding or dilation.
pub fn grouped(step: usize, groups: usize, orders: [[usize; 4]; 3]) -> Conv {
    Conv {
        steps: [step; 2][..].into(),
        padding: vec![Padding::default(); 2],
        kernel_dilations: [1, 1][..].into(),
        feature_groups: groups,
        batch_groups: 1,
        permutations: orders.map(|order| signed(&order)),
    }
}

#[test]
fn convolutions_take_every_option() {
    check(300, |case| {
        let spatial = case.pick(&[1, 2, 2, 2, 3]);
        check_convolution(case, spatial, 1, [3, 2, 2, 2]);
    });
}

#[test]
fn long_lines_with_few_filters_are_exact_in_any_layout() {
    check(80, |case| {
        let spatial = case.pick(&[1, 2]);
        case.budget = 400;
        check_convolution(case, spatial, [70, 12][spatial - 1], [3, 1, 2, 1]);
    });
}

#[test]
fn dilated_inputs_meet_the_right_taps() {
    check(80, |case| {
        let spatial = case.pick(&[1, 2]);
        case.budget = 400;
        check_convolution(
            case,
            spatial,
            [90, 7][spatial - 1],
            [[19, 1, 1, 9], [6, 1, 1, 4]][spatial - 1],
        );
    });
}

#[test]
fn many_channels_of_small_or_strided_planes_are_exact() {
    check(30, |case| {
        let (images, groups, step) = (case.size(3), case.size(2), case.size(2));
        let (channels, filters) = (case.rng.usize(8..14), case.rng.usize(2..20));
        let places = [case.size(5), case.rng.usize(2..14)];
        let [height, width] = places.map(|count| (count - 1) * step + 3);
        let [x, kernel] =
            [[images, groups * channels, height, width], [groups * filters, channels, 3, 3]]
                .map(|shape| Tensor::of(&case.array(F32, &shape, SMALL)));
        let expected =
            Tensor::from_fn(F32, &[images, groups * filters, places[0], places[1]], |i| {
                let (first, mut sum) = (i[1] / filters * channels, 0.0);
                each_index(&[channels, 3, 3], |tap| {
                    let pixel =
                        x.at(&[i[0], first + tap[0], i[2] * step + tap[1], i[3] * step + tap[2]]);
                    sum += pixel.real() * kernel.at(&[i[1], tap[0], tap[1], tap[2]]).real();
                });
                Real(sum)
            });
        let conv = case.note(grouped(step, groups, [[0, 1, 2, 3]; 3]));
        convolution([&x.to_array(), &kernel.to_array()], &conv, F32).assert_equal(&expected);
    });
}

#[test]
fn an_infinity_in_a_dilated_input_reaches_only_the_windows_over_it() {
    let x =
        Tensor::from_fn(F32, &[30, 16, 4], |i| Real(if i[2] == 1 { f64::INFINITY } else { 1.0 }));
    let kernel = Tensor::from_fn(F32, &[1, 16, 3], |_| Real(1.0));
    let conv = Conv {
        steps: [1][..].into(),
        padding: vec![Padding { low: 2, high: 2, interior: 1 }],
        kernel_dilations: [1][..].into(),
        feature_groups: 1,
        batch_groups: 1,
        permutations: [0; 3].map(|_| vec![0, 1, 2]),
    };
    let sums = [16.0, 16.0, f64::INFINITY, f64::INFINITY, f64::INFINITY, 16.0, 32.0, 16.0, 16.0];
    convolution([&x.to_array(), &kernel.to_array()], &conv, F32).assert_equal(&Tensor::from_fn(
        F32,
        &[30, 1, 9],
        |i| Real(sums[i[2]]),
    ));
}

/// `most` bounds the kernel's size, the steps, and the dilations of the kernel and of the input.
fn check_convolution(case: &mut Case, spatial: usize, least_size: usize, most: [usize; 4]) {
    let [left, right, out] = dtypes(case);
    let (by_feature, by_batch) = case.pick(&[(1, 1), (1, 1), (1, 1), (2, 1), (5, 1), (1, 2)]);
    let (images, channels, filters) =
        (case.size(2), case.size(case.budget.isqrt().min(20)), case.size(20));
    let [field, steps, dilations, spread] =
        most.map(|most| (0..spatial).map(|_| case.rng.usize(1..=most)).collect::<Vec<_>>());
    let mut sizes =
        case.sizes(spatial, case.budget / (images * channels * filters * spatial * by_feature));
    (0..spatial).for_each(|i| sizes[i] += field[i] * dilations[i] - dilations[i] + least_size);
    let edges = |spread: &usize| Padding {
        low: case.rng.isize(-1..2 * *spread as isize),
        high: case.rng.isize(0..2 * *spread as isize),
        interior: *spread as isize - 1,
    };
    let padding: Vec<_> = spread.iter().map(edges).collect();
    let channels_last = [&[0, spatial + 1][..], &(1..=spatial).collect::<Vec<_>>()].concat();
    let usual = if case.rng.bool() { channels_last } else { (0..spatial + 2).collect() };
    let orders = [4, 2, 4]
        .map(|odds| if case.one_in(odds) { case.permutation(spatial + 2) } else { usual.clone() });

    let groups = by_feature * by_batch;
    let (x, input) = permuted(
        case,
        left,
        &[&[images * by_batch, channels * by_feature], &sizes[..]].concat(),
        &orders[0],
    );
    let (kernel, weights) =
        permuted(case, right, &[&[filters * groups, channels], &field[..]].concat(), &orders[1]);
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
}

#[test]
fn depthwise_convolutions_are_exact_in_either_layout() {
    check(120, |case| {
        let (mut groups, step, mut field) =
            (case.rng.usize(2..40), case.size(2), [case.size(5), case.size(5)]);
        let mut places = [case.size(9), case.rng.usize(1..40)];
        if case.rng.bool() {
            field = [case.pick(&[3, 5, 7]); 2];
            places = case.pick(&[[7, 7], [9, 17], [15, 8], [7, 33], [59, 7], [7, 113]]);
            groups = groups.div_ceil(2);
        }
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
        let conv = case.note(grouped(step, groups, [order; 3]));
        let result = convolution([&x, &kernel], &conv, F32);
        result.assert_equal(&expected);
    });
}

#[test]
fn a_depthwise_convolution_rounds_alike_with_channels_first_or_last() {
    check(30, |case| {
        let field = case.pick(&[[1, 4], [4, 1], [3, 3], [5, 5], [7, 7]]);
        let step = if field[0] == field[1] { case.size(2) } else { 1 };
        let [x, kernel] = [[1, 6, 25, 28], [6, 1, field[0], field[1]]]
            .map(|shape| Tensor::of(&case.array(F32, &shape, Values::Fractions)).to_array());
        let [first, last] = [[0, 1, 2, 3], [0, 3, 1, 2]];
        let turned = Tensor::of(&view(&x, |b, x| b.transpose(x, &[0, 2, 3, 1]))).to_array();
        let [expected, others @ ..] =
            [(&x, first, first), (&x, first, last), (&turned, last, last)].map(
                |(x, of_input, of_result)| {
                    convolution([x, &kernel], &grouped(step, 6, [of_input, first, of_result]), F32)
                },
            );
        others.iter().for_each(|result| result.assert_identical(&expected));
    });
}

#[test]
fn the_gradient_of_a_depthwise_kernel_is_exact() {
    check(10, |case| {
        let (images, channels, side) =
            (case.rng.usize(2..5), case.rng.usize(2..40), case.rng.usize(12..24));
        let [x, by] = [side + 2, side]
            .map(|side| Tensor::of(&case.array(F32, &[images, side, side, channels], SMALL)));
        let expected = Tensor::from_fn(F32, &[1, channels, 3, 3], |i| {
            let mut sum = 0.0;
            each_index(&[images, side, side], |p| {
                sum += x.at(&[p[0], p[1] + i[2], p[2] + i[3], i[1]]).real()
                    * by.at(&[p[0], p[1], p[2], i[1]]).real();
            });
            Real(sum)
        });
        let conv = Conv {
            steps: [1, 1][..].into(),
            padding: vec![Padding::default(); 2],
            kernel_dilations: [1, 1][..].into(),
            feature_groups: 1,
            batch_groups: channels,
            permutations: [[3, 0, 1, 2], [3, 0, 1, 2], [2, 3, 0, 1]].map(|order| signed(&order)),
        };
        convolution([&x.to_array(), &by.to_array()], &conv, F32).assert_equal(&expected);
    });
}

#[test]
fn that_gradient_is_exact_with_channels_first_and_counts_an_infinity_once() {
    check(60, |case| {
        let (images, channels, step) = (case.size(12), case.rng.usize(1..5), case.size(2));
        let (field, places) =
            ([case.size(4), case.size(4)], [case.size(20), case.rng.usize(2..40)]);
        let [height, width] = [0, 1].map(|i| (places[i] - 1) * step + field[i]);
        let mut x = Tensor::of(&case.array(F32, &[images, channels, height, width], SMALL));
        let spoilt = case.rng.usize(..x.values.len());
        x.values[spoilt] = Real(f64::INFINITY);
        let by = Tensor::of(&case.array(
            F32,
            &[images, channels, places[0], places[1]],
            Values::Whole(1, 3),
        ));
        let expected = Tensor::from_fn(F32, &[1, channels, field[0], field[1]], |i| {
            let mut sum = 0.0;
            each_index(&[images, places[0], places[1]], |p| {
                sum += x.at(&[p[0], i[1], p[1] * step + i[2], p[2] * step + i[3]]).real()
                    * by.at(&[p[0], i[1], p[1], p[2]]).real();
            });
            Real(sum)
        });
        let conv = case.note(Conv {
            steps: [1, 1][..].into(),
            padding: vec![Padding::default(); 2],
            kernel_dilations: [step; 2][..].into(),
            feature_groups: 1,
            batch_groups: channels,
            permutations: [0; 3].map(|_| vec![1, 0, 2, 3]),
        });
        convolution([&x.to_array(), &by.to_array()], &conv, F32).assert_equal(&expected);
    });
}
