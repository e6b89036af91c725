use tenrec_core::expr::Binary::*;
use tenrec_core::expr::{Compare, Fold};
use tenrec_core::{DType, Scalar, Value};

use crate::support::Sketch;

const ROW: usize = 256 * 4;

fn put_row(s: &mut Sketch, table: Value, row: Value, i: Value) -> Value {
    let zero = s.int(0);
    s.clamped_update(table, row, &[i, zero], DType::F32).unwrap()
}

fn get_row(s: &mut Sketch, table: Value, i: Value) -> Value {
    let zero = s.int(0);
    s.clamped_slice(table, &[i, zero], &[1, 256], &[1, 1]).unwrap()
}

/// The bytes that 1000 turns copy beyond one copy of the table. The state is a table and a row.
fn copied_by(body: impl FnOnce(&mut Sketch, Value, Value, Value) -> [Value; 2]) -> usize {
    let mut s = Sketch::default();
    let (table, row, turns) = (s.input(&[1000, 256]), s.input(&[1, 256]), s.int(1000));
    let results =
        s.repeat(turns, &[table, row], |s, i, state| body(s, i, state[0], state[1]).to_vec());
    s.check(&results).bytes_copied - 1000 * ROW
}

#[test]
fn a_loop_of_updates_copies_its_target_once() {
    assert_eq!(copied_by(|s, i, table, row| [put_row(s, table, row, i), row]), 1000 * ROW);
}

#[test]
fn so_does_one_that_updates_in_a_branch() {
    let copied = copied_by(|s, i, table, row| {
        let limit = s.int(400);
        let early = s.compare(Compare::Less, i, limit).unwrap();
        [s.branch(early, |s| put_row(s, table, row, i), |_| table), row]
    });
    assert_eq!(copied, 400 * ROW);
}

#[test]
fn readers_of_the_old_target_run_before_the_update() {
    let copied = copied_by(|s, i, table, row| {
        let updated = put_row(s, table, row, i);
        let old = get_row(s, table, i);
        [updated, s.with(Multiply, old, 2.0)]
    });
    assert_eq!(copied, 1000 * ROW);
}

#[test]
fn rows_that_outlive_the_update_are_copied_instead_of_the_target() {
    let dynamic = copied_by(|s, i, table, row| [put_row(s, table, row, i), get_row(s, table, i)]);
    let fixed = copied_by(|s, i, table, row| {
        [put_row(s, table, row, i), s.slice(table, &[7, 0], &[8, 256], &[1, 1]).unwrap()]
    });
    assert!(dynamic.max(fixed) <= 2000 * ROW, "{dynamic} {fixed}");
}

#[test]
fn a_cache_that_starts_as_zeros_and_is_read_after_each_update_stays_in_place() {
    let mut s = Sketch::default();
    let (row, turns) = (s.input(&[1, 256]), s.int(40));
    let cache = s.full(Scalar::Integer(0), DType::F32, &[40, 256]).unwrap();
    let results = s.repeat(turns, &[cache, row], |s, i, state| {
        let cache = put_row(s, state[0], state[1], i);
        let scores = s.contract(0, (state[1], 1), (cache, 1));
        let best = s.along(Fold::Max, scores, 1);
        vec![cache, s.bin(Min, state[1], best)]
    });
    assert_eq!(s.check(&results).bytes_copied, 80 * ROW);
}

#[test]
fn large_results_are_consumed_before_more_are_made() {
    let mut s = Sketch::default();
    let x = s.input(&[100, 8]);
    let products = [(); 10].map(|()| s.dense(x, 1000));
    let sums = products.map(|product| s.along(Fold::Sum, product, 0));
    let case = s.finish(&sums);
    case.check(1e-5);
    assert_eq!(case.optimized.peak_bytes(), 400_000 + 10 * 4000);
}

#[test]
fn attention_never_holds_all_of_its_scores() {
    // A product with an epilogue is not one of a pair, so that attention runs piece by piece.
    for ((heads, length), has_epilogue) in
        [(3, 1301), (1, 2100), (70, 256)].into_iter().flat_map(|size| [(size, false), (size, true)])
    {
        let mut s = Sketch::default();
        let [queries, keys, values] = [(); 3].map(|()| s.input(&[1, heads, length, 8]));
        let (bias, scores) = (s.input(&[length, length]), s.contract(2, (queries, 3), (keys, 3)));
        let scores = s.bin(Add, scores, bias);
        let weights = crate::fusion::softmax(&mut s, scores);
        let result = s.contract(2, (weights, 3), (values, 2));
        let result = if has_epilogue { s.with(Add, result, 1.0) } else { result };
        let case = s.finish(&[result]);
        case.check(1e-5);
        assert!(case.optimized.peak_bytes() < 9 << 20, "{}", case.optimized.explain());
    }
}

#[test]
fn repeated_heads_go_straight_into_their_cache() {
    let mut s = Sketch::default();
    let (heads, cache, at) = (s.input(&[1, 2, 1, 32]), s.input(&[40, 8, 32]), s.unknown(5));
    let cache = s.with(Add, cache, 1.0);
    let heads = s.with(Add, heads, 1.0);
    let heads = s.broadcast(heads, &[1, 2, 4, 32]).unwrap();
    let heads = s.reshape(heads, &[1, 8, 32]).unwrap();
    let cache = s.clamped_update(cache, heads, &[at; 3], DType::F32).unwrap();
    assert_eq!(s.check(&[cache]).bytes_copied, ROW);
}
