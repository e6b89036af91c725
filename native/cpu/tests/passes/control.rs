use tenrec_core::DType::{S32, U8, U32};
use tenrec_core::expr::Binary::*;
use tenrec_core::expr::Unary;
use tenrec_core::op::Control;
use tenrec_core::{Array, Scalar, Spec, Value};

use crate::support::Sketch;

#[test]
fn work_on_state_that_passes_through_leaves_the_loop() {
    let mut s = Sketch::default();
    let (x, table, turns) = (s.input(&[50]), s.input(&[50]), s.unknown(20));
    let results = s.repeat(turns, &[x, table], |s, _, state| {
        s.repeat(turns, state, |s, _, state| {
            let sorted = s.sort(state[1], 0, false).unwrap();
            vec![s.bin(Add, state[0], sorted), state[1]]
        })
    });
    let counting = 21 * (21 + 20);
    assert_eq!(s.check(&results).kernels, 1 + 400 + counting);
}

#[test]
fn paths_that_are_not_taken_do_not_raise() {
    for known in [false, true] {
        let mut s = Sketch::default();
        let (x, zero) = (s.int(7), if known { s.int(0) } else { s.unknown(0) });
        let (never, thrice) = (s.unknown(0), s.unknown(3));
        let divide = |s: &mut Sketch| s.bin(Quotient, x, zero);
        let no_turn = s.repeat(never, &[x], |s, _, _| vec![divide(s)])[0];
        let guarded =
            s.repeat(thrice, &[x], |s, _, state| vec![s.branch(zero, divide, |_| state[0])])[0];
        s.check(&[no_turn, guarded]);
    }
}

#[test]
fn a_large_invariant_broadcast_stays_in_its_loop() {
    let mut s = Sketch::default();
    let (a, b, turns) = (s.input(&[1000, 1]), s.input(&[1000]), s.unknown(2));
    let results = s.repeat(turns, &[a], |s, _, state| {
        let outer = s.bin(Multiply, a, b);
        let scaled = s.bin(Add, outer, state[0]);
        vec![s.along(tenrec_core::expr::Fold::Max, scaled, 1)]
    });
    let case = s.finish(&results);
    case.check(0.0);
    assert_eq!(case.largest_write(), 1000);
}

/// Threefry in the form that `Nx.Random` gives it.
fn rolled_threefry(s: &mut Sketch, key: [Value; 2], words: [Value; 2]) -> Vec<Value> {
    let rotations = [[13, 15, 26, 6], [17, 29, 16, 24]].map(|counts| {
        let fill = |bytes: &mut [u8]| {
            bytes.copy_from_slice(&counts);
            Ok(())
        };
        s.constant(Array::filled_by(&Spec::new(U8, &[4]).unwrap(), fill).unwrap())
    });
    let mixed = s.bin(BitwiseXor, key[0], key[1]);
    let parity = s.with(BitwiseXor, mixed, f64::from(0x1BD1_1BDA));
    let words = [0, 1].map(|i| s.bin(Add, words[i], key[i]));
    let (five, four, width) = (s.int(5), s.int(4), s.full(Scalar::Integer(32), U32, &[]).unwrap());
    let state = [words[0], words[1], key[1], parity, key[0], rotations[0], rotations[1]];
    s.repeat(five, &state, |s, turn, state| {
        let words = s.repeat(four, &[state[0], state[1], state[5]], |s, i, state| {
            let count = s.clamped_slice(state[2], &[i], &[1], &[1]).unwrap();
            let (sum, rest) = (s.bin(Add, state[0], state[1]), s.bin(Subtract, width, count));
            let (high, low) =
                (s.bin(LeftShift, state[1], count), s.bin(RightShift, state[1], rest));
            let rotated = s.bin(BitwiseOr, high, low);
            vec![sum, s.bin(BitwiseXor, rotated, sum), state[2]]
        });
        let injection = s.with(Add, turn, 1.0);
        let injection = s.bin(Add, state[3], injection);
        let words = [s.bin(Add, words[0], state[2]), s.bin(Add, words[1], injection)];
        vec![words[0], words[1], state[3], state[4], state[2], state[6], state[5]]
    })
}

#[test]
fn threefry_becomes_one_kernel() {
    for size in [1, 512, 20_000] {
        let mut s = Sketch::default();
        let (key, words) =
            ([(); 2].map(|()| s.typed(U32, &[])), [(); 2].map(|()| s.typed(U32, &[size])));
        let words = rolled_threefry(&mut s, key, words);
        let bits = s.concatenate(&words[..2], 0, U32).unwrap();
        let case = s.finish(&[bits]);
        assert_eq!(case.check(0.0).kernels, 1, "{}", case.optimized.explain());
    }
}

/// As much stack as a dirty scheduler has.
fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(320 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_chain_of_100_000_nodes_needs_no_stack() {
    on_a_small_stack(|| {
        let mut s = Sketch::default();
        let x = s.typed(S32, &[2, 3]);
        let y = (0..25_000).fold(x, |y, _| {
            let y = s.transpose(y, &[1, 0]).unwrap();
            let y = s.un(Unary::Negate, y);
            s.with(Add, y, 100.0)
        });
        assert!(s.check(&[y]).kernels < 250);
    });
}

#[test]
fn regions_nested_10_000_deep_need_no_stack() {
    on_a_small_stack(|| {
        let mut s = Sketch::default();
        let (mut x, once) = (s.typed(S32, &[3]), s.unknown(1));
        let mut outer = Vec::new();
        for _ in 0..5000 {
            let state = s.begin_loop(once, &[x]);
            s.mark(Control::If, &[once]);
            x = s.with(Add, state[1], 1.0);
            outer.push(state);
        }
        for state in outer.iter().rev() {
            s.mark(Control::Else, &[x]);
            let result = s.mark(Control::EndIf, &[state[1]]);
            x = s.end_loop(state[0], &result)[0];
        }
        assert!(s.check(&[x]).kernels >= 5000);
    });
}

#[test]
fn a_kernel_follows_state_whose_layout_changes_between_turns() {
    let mut s = Sketch::default();
    let (x, total, turns) = (s.input(&[9, 9]), s.input(&[9, 9]), s.unknown(2));
    let results = s.repeat(turns, &[x, total], |s, _, state| {
        vec![s.transpose(state[0], &[1, 0]).unwrap(), s.bin(Add, state[1], state[0])]
    });
    let turned = s.transpose(x, &[1, 0]).unwrap();
    let error =
        [total, x, turned].into_iter().fold(results[1], |left, part| s.bin(Subtract, left, part));
    assert_eq!(s.finish(&[error]).results(), [[0.0; 81]]);
}
