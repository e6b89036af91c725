use tenrec_core::build::DotAxes;
use tenrec_core::expr::Binary::*;
use tenrec_core::expr::Fold;
use tenrec_core::{DType, Value};

use crate::fusion::softmax;
use crate::support::{Case, Sketch};

fn is_paired(case: &Case) -> bool {
    case.optimized.explain().contains("dot_pair[")
}

fn product(s: &mut Sketch, a: Value, b: Value) -> Value {
    let axes = |axis| DotAxes { contracted: vec![axis], batch: vec![0] };
    let dtype = s.dtype(a);
    s.dot(a, &axes(2), b, &axes(1), dtype).unwrap()
}

/// The scores, the weights and the result.
fn attention(s: &mut Sketch, [queries, keys, values]: [Value; 3]) -> [Value; 3] {
    let scores = product(s, queries, keys);
    let weights = softmax(s, scores);
    [scores, weights, product(s, weights, values)]
}

/// An input whose axes lie in memory in any order.
fn shuffled(s: &mut Sketch, rng: &mut fastrand::Rng, dtype: DType, shape: [usize; 3]) -> Value {
    let mut order = [0, 1, 2];
    rng.shuffle(&mut order);
    let stored = s.typed(dtype, &order.map(|axis| shape[axis]));
    let back = [0, 1, 2].map(|axis| order.iter().position(|&own| own == axis).unwrap() as isize);
    s.transpose(stored, &back).unwrap()
}

#[test]
fn attention_is_one_kernel_at_any_size_and_layout() {
    for seed in 0..120 {
        let (mut s, rng) = (Sketch::default(), &mut fastrand::Rng::with_seed(seed));
        let dtype = if seed % 4 == 0 { DType::F64 } else { DType::F32 };
        let heads = rng.usize(1..5);
        let n = if seed % 5 == 0 { rng.usize(500..800) } else { rng.usize(2..140) };
        let [k, p] = [(); 2].map(|()| rng.usize(2..if seed % 10 == 7 { 257 } else { 70 }));
        let m = rng.usize(17..130) + n * (k + p + 64) * dtype.width() / 2048;
        let [a, b, c] = [[m, k], [k, n], [n, p]]
            .map(|[rows, cols]| shuffled(&mut s, rng, dtype, [heads, rows, cols]));
        let bias_shape = [heads, m, n].map(|size| if rng.bool() { size } else { 1 });
        let (bias, scores) = (shuffled(&mut s, rng, dtype, bias_shape), product(&mut s, a, b));
        let scores = s.with(Divide, scores, k as f64);
        let scores = s.bin(Subtract, bias, scores);
        let weights = softmax(&mut s, scores);
        let result = product(&mut s, weights, c);
        let case = s.finish(&[result]);
        let kernels = case.check(if dtype == DType::F64 { 1e-13 } else { 1e-5 }).kernels;
        assert!(kernels == 1 && is_paired(&case), "{}", case.optimized.explain());
    }
}

#[test]
fn heads_may_share_their_keys_and_values() {
    let mut s = Sketch::default();
    let queries = s.input(&[6, 50, 16]);
    let [keys, values] = [[16, 70], [70, 24]].map(|[rows, cols]| {
        let x = s.input(&[2, 1, rows, cols]);
        let x = s.with(Add, x, 1.0);
        let x = s.broadcast(x, &[2, 3, rows, cols]).unwrap();
        s.reshape(x, &[6, rows, cols]).unwrap()
    });
    let [.., result] = attention(&mut s, [queries, keys, values]);
    let case = s.finish(&[result]);
    assert_eq!((case.check(1e-5).bytes_copied, is_paired(&case)), (0, true));
}

#[test]
fn many_rows_of_one_head_are_several_tasks() {
    let mut s = Sketch::default();
    let [a, b, c] = [[1, 1101, 128], [1, 128, 2001], [1, 2001, 128]].map(|shape| s.input(&shape));
    let [.., result] = attention(&mut s, [a, b, c]);
    let case = s.finish(&[result]);
    assert_eq!((case.check(1e-5).kernels, is_paired(&case)), (1, true));
}

#[test]
fn what_is_read_elsewhere_is_still_computed() {
    for kept in 0..2 {
        let mut s = Sketch::default();
        let [a, b, c] = [[2, 40, 8], [2, 8, 30], [2, 30, 8]].map(|shape| s.input(&shape));
        let [scores, weights, result] = attention(&mut s, [a, b, c]);
        let case = s.finish(&[result, [scores, weights][kept]]);
        assert_eq!((case.check(1e-5).kernels, is_paired(&case)), (3, false));
    }
}

#[test]
fn a_pair_amid_large_results_runs_piece_by_piece() {
    for (groups, rows) in [(700, 700), (1, 500_000)] {
        let mut s = Sketch::default();
        let [left, right] = [[groups, rows, 1], [groups, 1, 16]].map(|shape| s.input(&shape));
        let (differences, bias) = (s.bin(Subtract, left, right), s.input(&[rows, 1]));
        let scores = s.dense(differences, 20);
        let scores = s.bin(Multiply, scores, bias);
        let weights = softmax(&mut s, scores);
        let results = s.dense(weights, 16);
        let largest = s.along(Fold::Max, results, -1);
        let case = s.finish(&[largest]);
        case.check(1e-5);
        let is_small = case.optimized.peak_bytes() < 14 << 20;
        assert!(is_small && is_paired(&case), "{}", case.optimized.explain());
    }
}

#[test]
fn few_rows_do_not_pair_large_operands() {
    let mut s = Sketch::default();
    let [a, b, c] = [[1, 32, 64], [1, 64, 2048], [1, 2048, 64]].map(|shape| s.input(&shape));
    let [.., result] = attention(&mut s, [a, b, c]);
    assert!(!is_paired(&s.finish(&[result])));
}
