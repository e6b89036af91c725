use tenrec_core::build::Aggregate;
use tenrec_core::expr::Binary::*;
use tenrec_core::expr::{Fold, Unary};
use tenrec_core::{DType, Kernel, Op, Value};

use crate::support::Sketch;

pub fn gelu(s: &mut Sketch, x: Value) -> Value {
    let y = s.with(Divide, x, std::f64::consts::SQRT_2);
    let y = s.un(Unary::Erf, y);
    let y = s.with(Add, y, 1.0);
    let y = s.bin(Multiply, y, x);
    s.with(Divide, y, 2.0)
}

pub fn softmax(s: &mut Sketch, x: Value) -> Value {
    let largest = s.along(Fold::Max, x, -1);
    let shifted = s.bin(Subtract, x, largest);
    let e = s.un(Unary::Exp, shifted);
    let (one, sum, dtype) = (s.real(1.0), s.along(Fold::Sum, e, -1), s.dtype(x));
    let scale = s.binary(Divide, one, sum, dtype).unwrap();
    s.bin(Multiply, scale, e)
}

fn mean(s: &mut Sketch, x: Value) -> Value {
    let (sum, length) = (s.along(Fold::Sum, x, -1), *s.shape(x).last().unwrap());
    s.with(Divide, sum, length as f64)
}

fn rms_norm(s: &mut Sketch, x: Value) -> Value {
    let squares = s.with(Pow, x, 2.0);
    let variance = mean(s, squares);
    let variance = s.with(Add, variance, 1e-5);
    let (scale, gain) = (s.un(Unary::Rsqrt, variance), s.shape(x));
    let gain = s.input(&gain[gain.len() - 1..]);
    let scale = s.bin(Multiply, gain, scale);
    s.bin(Multiply, scale, x)
}

fn layer_norm(s: &mut Sketch, x: Value) -> Value {
    let mean = mean(s, x);
    let centred = s.bin(Subtract, x, mean);
    rms_norm(s, centred)
}

#[test]
fn activations_and_norms_are_one_kernel_each() {
    for layer in [gelu, softmax, layer_norm, rms_norm] {
        for shape in [&[8, 64, 384][..], &[1, 1, 576], &[40], &[3, 32768]] {
            let mut s = Sketch::default();
            let x = s.input(shape);
            let y = layer(&mut s, x);
            assert_eq!(s.check(&[y]).kernels, 1, "{shape:?}");
        }
    }
}

#[test]
fn rows_too_long_for_the_cache_are_separate_reductions() {
    let mut s = Sketch::default();
    let x = s.input(&[2, 32769]);
    let y = softmax(&mut s, x);
    assert_eq!(s.check(&[y]).kernels, 5);
}

#[test]
fn distances_between_all_pairs_are_summed_by_a_kernel_of_their_own() {
    for (others, kernels) in [(50, 2), (2, 1)] {
        let mut s = Sketch::default();
        let (x, y) = (s.input(&[60, 1, 5]), s.input(&[1, others, 5]));
        let differences = s.bin(Subtract, x, y);
        let squares = s.with(Pow, differences, 2.0);
        let sums = s.along(Fold::Sum, squares, -1);
        let distances = s.un(Unary::Sqrt, sums);
        assert_eq!(s.check(&[distances]).kernels, kernels);
    }
}

#[test]
fn a_result_for_each_row_needs_no_second_kernel() {
    let mut s = Sketch::default();
    let x = s.input(&[50, 300]);
    let largest = s.along(Fold::Max, x, -1);
    let shifted = s.bin(Subtract, x, largest);
    let e = s.un(Unary::Exp, shifted);
    let sum = s.along(Fold::Sum, e, -1);
    let log = s.un(Unary::Log, sum);
    let y = s.bin(Add, log, largest);
    let case = s.finish(&[y]);
    assert_eq!((case.check(1e-5).kernels, case.largest_write()), (1, 50));
}

#[test]
fn chains_fuse_through_views() {
    let mut s = Sketch::default();
    let (x, bias) = (s.input(&[6, 40]), s.input(&[40]));
    let y = s.bin(Add, x, bias);
    let y = s.reshape(y, &[6, 5, 8]).unwrap();
    let y = s.un(Unary::Exp, y);
    let y = s.transpose(y, &[1, 0, 2]).unwrap();
    let y = s.reverse(y, &[1]).unwrap();
    let y = s.un(Unary::Tanh, y);
    let y = s.reshape(y, &[240]).unwrap();
    let work = s.check(&[y]);
    assert_eq!((work.kernels, work.bytes_copied), (1, 0));
}

#[test]
fn an_optimiser_step_is_one_kernel_with_three_outputs() {
    let mut s = Sketch::default();
    let [weights, gradient, first, second] = [(); 4].map(|()| s.input(&[100, 50]));
    let squares = s.with(Pow, gradient, 2.0);
    let (first, second) = (s.bin(Add, first, gradient), s.bin(Max, second, squares));
    let root = s.un(Unary::Sqrt, second);
    let step = s.bin(Divide, first, root);
    let weights = s.bin(Subtract, weights, step);
    assert_eq!(s.check(&[weights, first, second]).kernels, 1);
}

#[test]
fn a_broadcast_that_feeds_reductions_is_never_stored() {
    let mut s = Sketch::default();
    let (a, b) = (s.input(&[200, 1, 16]), s.input(&[300, 16]));
    let difference = s.bin(Subtract, a, b);
    let squares = s.with(Pow, difference, 2.0);
    let results = [s.along(Fold::Sum, squares, 0), s.along(Fold::Max, difference, 1)];
    let case = s.finish(&results);
    assert_eq!((case.check(1e-5).kernels, case.largest_write()), (2, 300 * 16));
}

#[test]
fn a_costly_operand_of_a_broadcast_is_computed_once() {
    let mut s = Sketch::default();
    let (x, variance) = (s.input(&[500, 64]), s.input(&[64]));
    let scale = s.un(Unary::Exp, variance);
    let y = s.bin(Multiply, x, scale);
    assert_eq!(s.check(&[y]).kernels, 2);
}

#[test]
fn narrow_types_round_after_every_op() {
    for dtype in [DType::F16, DType::BF16, DType::F8E4M3, DType::S8, DType::U4] {
        let mut s = Sketch::default();
        let x = s.typed(dtype, &[300]);
        let y = (0..6).fold(x, |y, _| {
            let y = s.with(Multiply, y, 3.3);
            s.bin(Add, y, x)
        });
        assert_eq!(s.finish(&[y]).check(0.0).kernels, 1);
    }
}

#[test]
fn an_error_in_an_element_that_is_not_read_is_still_raised() {
    let mut s = Sketch::default();
    let (x, divisors) = (s.typed(DType::S32, &[9]), s.iota(DType::S32, &[9], None).unwrap());
    let y = s.bin(Quotient, x, divisors);
    let y = s.slice(y, &[1], &[9], &[1]).unwrap();
    let y = s.reduce(Aggregate::Fold(Fold::Sum), y, &[0], false, DType::S32).unwrap();
    assert_eq!(s.finish(&[y]).error(), "integer division by zero");
}

#[test]
fn kernels_stay_within_their_limits() {
    let mut s = Sketch::default();
    let mut y = s.input(&[70]);
    for i in 0..2000 {
        let x = if i < 100 { s.input(&[70]) } else { y };
        y = s.un(Unary::Tanh, y);
        y = s.bin(Add, x, y);
    }
    let case = s.finish(&[y]);
    assert!(case.check(1e-5).kernels <= 22);
    for node in case.optimized.graph().nodes() {
        let Op::Kernel(Kernel::Map { expr, .. }) = &node.op else { panic!("{node:?}") };
        assert!(expr.terms.len() <= 256 && node.args.len() + node.outs.len() <= 24);
    }
}

#[test]
fn equal_work_is_done_once_and_constant_work_not_at_all() {
    let mut s = Sketch::default();
    let x = s.input(&[40, 8]);
    let sorted = [(); 2].map(|()| {
        let table = s.iota(DType::F32, &[40, 8], None).unwrap();
        let table = s.un(Unary::Cos, table);
        let y = s.bin(Multiply, x, table);
        s.sort(y, 1, false).unwrap()
    });
    s.un(Unary::Exp, x);
    assert_eq!(s.check(&sorted).kernels, 2);
}

#[test]
fn a_broadcast_fuses_through_a_reshape_that_joins_its_axes() {
    let mut s = Sketch::default();
    let (x, bias, flat) = (s.input(&[60, 40]), s.input(&[40]), s.input(&[2400]));
    let y = s.bin(Add, x, bias);
    let y = s.reshape(y, &[2400]).unwrap();
    let y = s.bin(Multiply, y, flat);
    assert_eq!(s.check(&[y]).kernels, 1);
}

#[test]
fn a_rotary_embedding_is_one_kernel() {
    let mut s = Sketch::default();
    let (x, cos, sin) = (s.input(&[1, 9, 64]), s.input(&[64]), s.input(&[64]));
    let [first, second] =
        [0, 32].map(|at| s.slice(x, &[0, 0, at], &[1, 9, at + 32], &[1; 3]).unwrap());
    let second = s.un(Unary::Negate, second);
    let turned = s.concatenate(&[second, first], -1, DType::F32).unwrap();
    let (along, across) = (s.bin(Multiply, x, cos), s.bin(Multiply, turned, sin));
    let y = s.bin(Add, along, across);
    let work = s.finish(&[y]).check(0.0);
    assert_eq!((work.kernels, work.bytes_copied), (1, 0));
}

#[test]
fn a_variance_is_right_whatever_else_reads_its_distances() {
    for (cols, others) in
        [5, 37, 128, 301, 4500].into_iter().flat_map(|n| (0..8).map(move |i| (n, i)))
    {
        let mut s = Sketch::default();
        let x = s.typed(if others % 3 == 1 { DType::F64 } else { DType::F32 }, &[11, cols]);
        let centre = mean(&mut s, x);
        let distances = s.bin(Subtract, x, centre);
        let before = (others & 1 > 0).then(|| s.un(Unary::Abs, distances));
        let squares = s.bin(Multiply, distances, distances);
        let between = (others & 2 > 0).then(|| s.un(Unary::Floor, distances));
        let mut result = mean(&mut s, squares);
        for other in [before, between, (others & 4 > 0).then_some(distances)].into_iter().flatten()
        {
            result = s.bin(Add, other, result);
        }
        s.check(&[result]);
    }
}
