use tenrec_core::build::{Conv, Padding};
use tenrec_core::expr::Binary::*;
use tenrec_core::expr::Compare;
use tenrec_core::{DType, Op, Shape};

use crate::fusion::gelu;
use crate::support::{Sketch, eagerly, numbers};

#[test]
fn bias_activation_and_residual_are_the_epilogue() {
    let mut s = Sketch::default();
    let (x, bias) = (s.input(&[2, 30, 48]), s.input(&[48]));
    let y = s.dense(x, 48);
    let y = s.bin(Add, y, bias);
    let y = gelu(&mut s, y);
    let y = s.bin(Add, x, y);
    assert_eq!(s.check(&[y]).kernels, 1);
}

#[test]
fn a_map_after_a_transpose_is_the_epilogue_too() {
    let mut s = Sketch::default();
    let x = s.input(&[2, 30, 48]);
    let y = s.dense(x, 48);
    let y = s.reshape(y, &[2, 30, 4, 12]).unwrap();
    let y = s.transpose(y, &[0, 2, 1, 3]).unwrap();
    let y = s.with(Multiply, y, 0.5);
    assert_eq!(s.check(&[y]).kernels, 1);
}

#[test]
fn batch_norm_residual_and_relu_are_a_convolutions_epilogue() {
    let last = [vec![0, 3, 1, 2], vec![3, 2, 0, 1], vec![0, 3, 1, 2]];
    let first = [(); 3].map(|()| vec![0, 1, 2, 3]);
    // Short padded rows are filled whole, and then written over.
    for (permutations, shapes, filled_first) in [
        (last, [[2, 9, 9, 8], [3, 3, 8, 8], [1, 1, 1, 8]], 0),
        (first, [[2, 8, 9, 9], [8, 8, 3, 3], [1, 8, 1, 1]], 9 * 9),
    ] {
        let mut s = Sketch::default();
        let [x, weights, scale] = shapes.map(|shape| s.input(&shape));
        let (ones, padding) =
            (Shape::from_elem(1, 2), vec![Padding { low: 1, high: 1, interior: 0 }; 2]);
        let conv = Conv {
            steps: ones.clone(),
            padding,
            kernel_dilations: ones,
            feature_groups: 1,
            batch_groups: 1,
            permutations,
        };
        let y = s.conv(x, weights, &conv, DType::F32).unwrap();
        let y = s.bin(Multiply, scale, y);
        let y = s.bin(Add, y, x);
        let y = s.with(Max, y, 0.0);
        let work = s.check(&[y]);
        assert_eq!((work.kernels, work.bytes_copied), (1, 2 * (11 * 11 + filled_first) * 8 * 4));
    }
}

#[test]
fn narrow_and_transposed_weights_are_read_where_they_are() {
    for dtype in [DType::F16, DType::BF16] {
        let mut s = Sketch::default();
        let weights =
            eagerly(&numbers(dtype, &[96, 64], 1), |builder, x| builder.transpose(x, &[1, 0]));
        let (x, weights) = (s.input(&[3, 96]), s.given(weights));
        let weights = s.cast(weights, DType::F32).unwrap();
        let weights = s.transpose(weights, &[1, 0]).unwrap();
        let y = s.contract(0, (x, 1), (weights, 0));
        let work = s.check(&[y]);
        assert_eq!((work.kernels, work.bytes_copied), (1, 0));
    }
}

#[test]
fn attention_heads_are_repeated_and_joined_without_copies() {
    let mut s = Sketch::default();
    let (x, weights) = (s.input(&[2, 10, 24]), s.input(&[2, 6, 10, 10]));
    let values = s.dense(x, 16);
    let values = s.reshape(values, &[2, 10, 2, 1, 8]).unwrap();
    let values = s.broadcast(values, &[2, 10, 2, 3, 8]).unwrap();
    let values = s.reshape(values, &[2, 10, 6, 8]).unwrap();
    let values = s.transpose(values, &[0, 2, 1, 3]).unwrap();
    let heads = s.contract(2, (weights, 3), (values, 2));
    let heads = s.transpose(heads, &[0, 2, 1, 3]).unwrap();
    let joined = s.reshape(heads, &[2, 10, 48]).unwrap();
    let y = s.dense(joined, 24);
    let work = s.check(&[y]);
    assert_eq!((work.kernels, work.bytes_copied), (3, 0));
}

#[test]
fn a_transposed_product_is_written_transposed() {
    let mut s = Sketch::default();
    let (gradient, x, weights) = (s.input(&[32, 20]), s.input(&[32, 30]), s.input(&[30, 20]));
    let step = s.contract(0, (gradient, 0), (x, 0));
    let step = s.transpose(step, &[1, 0]).unwrap();
    let y = s.bin(Subtract, weights, step);
    let case = s.finish(&[y]);
    assert_eq!(case.check(1e-5).kernels, 1);
    assert!(matches!(case.optimized.graph().nodes().last().unwrap().op, Op::Kernel(_)));
}

#[test]
fn only_the_row_that_is_read_is_computed() {
    let mut s = Sketch::default();
    let x = s.input(&[1, 8, 32]);
    let hidden = s.dense(x, 64);
    let hidden = gelu(&mut s, hidden);
    let logits = s.dense(hidden, 500);
    let last = s.slice(logits, &[0, -1, 0], &[1, 8, 500], &[1, 1, 1]).unwrap();
    let case = s.finish(&[last]);
    assert_eq!((case.check(1e-5).kernels, case.largest_write()), (2, 500));
    assert!(case.optimized.explain().contains("f32{1, 1, 64} = dot["));
}

#[test]
fn a_relus_gradient_does_not_keep_it_from_being_an_epilogue() {
    let mut s = Sketch::default();
    let (x, zero) = (s.input(&[30, 48]), s.real(0.0));
    let y = s.dense(x, 48);
    let rectified = s.bin(Max, y, zero);
    let next = s.dense(rectified, 48);
    let passes = s.compare(Compare::Greater, y, zero).unwrap();
    let gradient = s.select(passes, next, zero, DType::F32).unwrap();
    assert_eq!(s.finish(&[gradient]).check(0.0).kernels, 2);
}
