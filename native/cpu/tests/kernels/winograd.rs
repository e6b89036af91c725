//! 3x3 convolutions with enough channels and pixels for Winograd's method.

use tenrec_core::DType::{BF16, F32};
use tenrec_core::Scalar::Real;
use tenrec_core::build::{Conv, Padding};
use tenrec_core::expr::{Binary, Expr, Form};
use tenrec_core::{Array, Kernel, Spec};

use crate::cases::{Case, Values, check, signed};
use crate::convolutions::convolution;
use crate::engine::{launch, view};
use crate::tensor::Tensor;

/// `[image, channel, y, x]` and `[filter, channel, 3, 3]`. No weight is zero.
fn operands(case: &mut Case, values: Values) -> [Tensor; 2] {
    let (images, channels) = (case.rng.usize(1..3), case.rng.usize(32..50));
    let shape = [images, channels, case.rng.usize(13..18), case.rng.usize(13..20)];
    let filters = case.pick(&[27, 32, 37, 64, 75]);
    sized(case, shape, filters, values)
}

fn sized(case: &mut Case, shape: [usize; 4], filters: usize, values: Values) -> [Tensor; 2] {
    let channels = shape[1];
    let x = Tensor::from_fn(F32, &shape, |_| case.value(F32, values));
    let weights = Tensor::from_fn(F32, &[filters, channels, 3, 3], |_| {
        let weight = case.value(F32, values).real();
        Real(if weight == 0.0 { 1.0 } else { weight })
    });
    [x, weights]
}

/// Each window's terms, which `add` sums.
fn plain([x, weights]: &[Tensor; 2], add: impl Fn(f64, f64) -> f64) -> Tensor {
    let (&[images, channels, height, width], filters) = (&x.shape[..], weights.shape[0]) else {
        unreachable!()
    };
    Tensor::from_fn(F32, &[images, filters, height - 2, width - 2], |index| {
        let corner = index[0] * channels * height * width + index[2] * width + index[3];
        let terms = (0..9 * channels).map(|k| {
            let pixel = x.values[corner + k / 9 * height * width + k / 3 % 3 * width + k % 3];
            pixel.real() * weights.values[index[1] * 9 * channels + k].real()
        });
        Real(terms.fold(0.0, &add))
    })
}

/// The tensor, stored with its axes in `order`.
fn stored(tensor: &Tensor, order: &[usize]) -> Array {
    let array = view(&tensor.to_array(), |b, x| b.transpose(x, &signed(order)));
    Tensor::of(&array).to_array()
}

/// Convolves with any order of axes in memory.
fn convolve(case: &mut Case, operands: &[Tensor; 2]) -> Tensor {
    let usual = case.pick(&[[0, 1, 2, 3], [0, 2, 3, 1]]).to_vec();
    let orders =
        [4, 2, 4].map(|odds| if case.one_in(odds) { case.permutation(4) } else { usual.clone() });
    let place = |order: &Vec<usize>, axis| order.iter().position(|&own| own == axis).unwrap();
    let conv = case.note(Conv {
        steps: [1, 1][..].into(),
        padding: vec![Padding::default(); 2],
        kernel_dilations: [1, 1][..].into(),
        feature_groups: 1,
        batch_groups: 1,
        permutations: orders
            .each_ref()
            .map(|order| signed(&[0, 1, 2, 3].map(|axis| place(order, axis)))),
    });
    let [x, weights] = [0, 1].map(|i| stored(&operands[i], &orders[i]));
    convolution([&x, &weights], &conv, F32)
}

#[test]
fn whole_numbers_are_exact() {
    check(30, |case| {
        let [x, weights] = operands(case, Values::Whole(-3, 3));
        let operands = [x, weights.cast(case.pick(&[F32, F32, BF16]))];
        convolve(case, &operands).assert_equal(&plain(&operands, |a, b| a + b));
    });
}

#[test]
fn few_tiles_by_many_weights_are_exact_even_if_a_late_weight_does_not_suit() {
    check(4, |case| {
        let (shape, filters) = case.pick(&[([1, 130, 13, 14], 131), ([2, 97, 14, 15], 170)]);
        let mut operands = sized(case, shape, filters, Values::Whole(1, 3));
        *operands[1].values.last_mut().unwrap() = Real(case.pick(&[1.0, 1.0, f64::INFINITY]));
        convolve(case, &operands).assert_equal(&plain(&operands, |a, b| a + b));
    });
}

#[test]
fn fractions_err_no_more_than_a_plain_sum() {
    check(4, |case| {
        let operands = operands(case, Values::Fractions);
        let exact = plain(&operands, |a, b| a + b);
        let squared_error = |result: Tensor| -> f64 {
            result
                .values
                .iter()
                .zip(&exact.values)
                .map(|(a, b)| (a.real() - b.real()).powi(2))
                .sum()
        };
        let in_single = plain(&operands, |a, b| f64::from((a + b) as f32));
        let [ours, plain] = [convolve(case, &operands), in_single].map(squared_error);
        assert!(ours <= plain, "{ours} is over {plain}");
    });
}

#[test]
fn special_and_huge_pixels_reach_only_their_own_windows() {
    for special in [f64::INFINITY, f64::NAN, 2f64.powi(100)] {
        check(2, |case| {
            let mut operands = operands(case, Values::Whole(1, 2));
            let place = case.rng.usize(..operands[0].values.len());
            operands[0].values[place] = Real(special);
            convolve(case, &operands).assert_equal(&plain(&operands, |a, b| a + b));
        });
    }
}

#[test]
fn a_weight_of_zero_hides_its_pixel() {
    check(3, |case| {
        let [x, weights] = operands(case, Values::Fractions);
        let picks = |i: &[usize]| Real(f64::from(u8::from(i[1..] == [i[0] % 32, 1, 1])));
        let operands = [x, Tensor::from_fn(F32, &weights.shape, picks)];
        convolve(case, &operands).assert_equal(&plain(&operands, |a, b| a + b));
    });
}

#[test]
fn a_bright_pixel_under_a_tiny_weight_spoils_nothing() {
    check(3, |case| {
        let [mut x, weights] = operands(case, Values::Fractions);
        let place = x.place(&[0, 0, 7, 7]);
        x.values[place] = Real(1e8);
        let dimmed = |i: &[usize]| if i[1..] == [0, 1, 1] { Real(1e-12) } else { weights.at(i) };
        let operands = [x, Tensor::from_fn(F32, &weights.shape, dimmed)];
        let [ours, exact] = [convolve(case, &operands), plain(&operands, |a, b| a + b)]
            .map(|result| result.at(&[0, 0, 6, 6]).real());
        assert!((ours - exact).abs() < 1e-4, "{ours} is not {exact}");
    });
}

#[test]
fn an_epilogue_sees_the_result() {
    check(3, |case| {
        let operands = operands(case, Values::Whole(-3, 3));
        let sums = plain(&operands, |a, b| a + b);
        let [x, weights] =
            [stored(&operands[0], &[0, 2, 3, 1]), stored(&operands[1], &[2, 3, 1, 0])];
        let (&[images, height, width, channels], steps) = (x.shape(), &x.layout().strides) else {
            unreachable!()
        };
        let strides = [0, 1, 2, 1, 2, 3].map(|axis| steps[axis]);
        // SAFETY: every window lies inside its image.
        let windows =
            unsafe { x.strided(&[images, height - 2, width - 2, 3, 3, channels], &strides) };
        let bias = case.array(F32, &[sums.shape[1]], Values::Whole(-9, 9));
        let mut expr = Expr::default();
        let [a, b] = [0, 1].map(|input| expr.push(Form::Input(input), F32));
        let total = expr.push(Form::Binary(Binary::Add, a, b), F32);
        expr.outputs.push(total);

        let (shape, biases) = ([0, 2, 3, 1].map(|axis| sums.shape[axis]), Tensor::of(&bias));
        let kernel = Kernel::Dot { batch: 0, contracted: 3, epilogue: Some(expr) };
        let result = launch(&kernel, &[windows, weights, bias], &[Spec::new(F32, &shape).unwrap()]);
        result[0].assert_equal(&Tensor::from_fn(F32, &shape, |i| {
            Real(sums.at(&[i[0], i[3], i[1], i[2]]).real() + biases.at(&i[3..]).real())
        }));
    });
}
