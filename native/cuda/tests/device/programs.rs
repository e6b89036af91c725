//! What whole programs cost, and arrays beyond 32-bit offsets.

use std::thread;

use tenrec_core::build::{Aggregate, DotAxes, IndexRules};
use tenrec_core::expr::{Binary, Compare, Fold, Unary};
use tenrec_core::op::Control;
use tenrec_core::{Array, Builder, DType::*, Result, Scalar, Spec, Value};
use tenrec_cuda::Options;

use crate::arrays::{assert_close, below, integers, random, scalar};
use crate::harness::{
    GPU, agree, alone, both_fail, call, compare, execute, graph, host, on_gpu, optimized, options,
    place, program,
};

const RULES: IndexRules = IndexRules { name: "take", from_end: false };

/// Copies `x[0][i]` to `x[1][i]` for each `i` below `count`, by a gather and an update.
fn copy_rows(b: &mut Builder, x: &[Value], count: i128) -> Result<Vec<Value>> {
    let [zero, one, count] = [0, 1, count].map(|n| b.full(Scalar::Integer(n), S32, &[]).unwrap());
    let specs = vec![b.spec(zero).clone(), b.spec(x[1]).clone()];
    let state = b.control(Control::Loop, &[zero, x[1]], specs.clone())?;
    let more = b.compare(Compare::Less, state[0], count)?;
    b.control(Control::Test, &[more], vec![])?;
    let row = b.take(x[0], state[0], 0, RULES)?;
    let row = b.reshape(row, &[1, 4])?;
    let next = [
        b.binary(Binary::Add, state[0], one, S32)?,
        b.clamped_update(state[1], row, &[state[0], zero], F32)?,
    ];
    Ok(b.control(Control::EndLoop, &next, specs)?.into_vec())
}

#[test]
fn loops_run_and_a_bad_index_ends_them() {
    let inputs = [random(F32, &[12, 4], 1), random(F32, &[12, 4], 2)];
    agree(0.0, &inputs, |b, x| copy_rows(b, x, 10));
    both_fail("index 12 is out of bounds for axis 0 with size 12", &inputs, |b, x| {
        copy_rows(b, x, i32::MAX.into())
    });
}

#[test]
fn the_earliest_of_many_launches_that_fail_is_reported() {
    let inputs = [
        random(F32, &[4], 1),
        below(4, S32, &[3], 2),
        integers(S32, &[3], &[0, 7, 0]),
        integers(S32, &[3], &[9, 0, 0]),
    ];
    both_fail("index 7 is out of bounds for axis 0 with size 4", &inputs, |b, x| {
        (0..300)
            .map(|i| b.take(x[0], x[1 + usize::from(i >= 280) + usize::from(i > 280)], 0, RULES))
            .collect()
    });
}

#[test]
fn a_warm_program_never_waits_whatever_its_scalars() {
    let inputs = |factor| [random(S32, &[9, 8], 1), integers(S32, &[1], &[3]), scalar(S32, factor)];
    let graph = graph(&inputs(1.0), |b, x| {
        let (start, constant) = (b.reshape(x[1], &[])?, b.constant(random(S32, &[8], 2)));
        let rows = b.clamped_slice(x[0], &[start, start], &[2, 8], &[1, 1])?;
        let shifted = b.binary(Binary::Add, rows, constant, S32)?;
        let divided = b.binary(Binary::Quotient, shifted, x[2], S32)?;
        Ok(vec![b.clamped_update(x[0], divided, &[start, start], S32)?])
    });
    let program = program(optimized(graph));
    alone(|stream| {
        let run = |factor, may_wait| {
            let args = call(stream, options(), |cx| place(cx, &inputs(factor))).0.unwrap();
            call(stream, Options { may_wait, ..options() }, |cx| execute(cx, &program, args))
        };
        assert!(run(2.0, false).1.gave_up);
        run(2.0, true).0.unwrap();
        let kernels = GPU.kernel_count();
        let result = run(7.0, false).0.unwrap().remove(0);
        assert_eq!(GPU.kernel_count(), kernels);
        let result = call(stream, options(), |cx| cx.to_host(result)).0.unwrap();
        assert_close(
            &result,
            &execute(&host(), &program, inputs(7.0).into()).unwrap()[0],
            0.0,
            "the update",
        );
    });
}

/// `count` rounds that each add a scalar and divide by three, with no kernel fused.
fn rounds(b: &mut Builder, x: &[Value], count: usize) -> Result<Vec<Value>> {
    let three = b.full(Scalar::Integer(3), S32, &[])?;
    let round = |value, _| {
        let sum = b.binary(Binary::Add, value, x[1], S32)?;
        b.binary(Binary::Quotient, sum, three, S32)
    };
    Ok(vec![(0..count).try_fold(x[0], round)?])
}

#[test]
fn a_program_that_recurs_is_replayed_with_its_new_arguments() {
    let inputs = |run: usize| [random(S32, &[40], run), scalar(S32, 100.0 * run as f64)];
    let program = program(graph(&inputs(0), |b, x| rounds(b, x, 70)));
    alone(|stream| {
        let before = stream.replays();
        let run = |n| call(stream, options(), |cx| execute(cx, &program, place(cx, &inputs(n))?));
        // No result is read before the last run is queued, so graphs change while they are in use.
        let results: Vec<_> = (0..8).map(|n| run(n).0.unwrap().remove(0)).collect();
        assert!(stream.replays() >= before + 12);
        for (n, result) in (0..).zip(results) {
            let result = call(stream, options(), |cx| cx.to_host(result)).0.unwrap();
            let expected = execute(&host(), &program, inputs(n).into()).unwrap();
            assert_close(&result, &expected[0], 0.0, "the replay");
        }
    });
}

#[test]
fn threads_that_share_a_stream_and_a_program_get_their_own_results() {
    let inputs = |run: usize| [random(S32, &[40], run), scalar(S32, 100.0 * run as f64)];
    let program = &program(graph(&inputs(0), |b, x| rounds(b, x, 9)));
    thread::scope(|scope| {
        for first in [0, 100, 200] {
            scope.spawn(move || {
                for n in first..first + 30 {
                    assert_eq!(
                        compare(0.0, &inputs(n), |cx, args| execute(cx, program, args)),
                        None
                    );
                }
            });
        }
    });
}

/// Only a corner of each row is touched, so the stand-in needs no memory for the rest.
#[test]
fn offsets_beyond_32_bits() {
    let spread = |b: &mut Builder, x: &[Value]| {
        let [zero, start] = [b.full(Scalar::Integer(0), S32, &[])?, b.reshape(x[3], &[])?];
        let whole = b.clamped_update(x[0], x[1], &[zero, zero], F32)?;
        let whole = b.scatter([whole, x[2], x[4]], &[0, 1], false, RULES, F32)?;
        let corner = b.slice(whole, &[0, 0], &[3, 8], &[1, 1])?;
        let rows = DotAxes { contracted: vec![1], batch: vec![] };
        let sums = b.reduce(Aggregate::Fold(Fold::Sum), corner, &[1], true, F32)?;
        Ok(vec![
            b.unary(Unary::Negate, corner, F32)?,
            b.binary(Binary::Subtract, corner, sums, F32)?,
            b.reduce(Aggregate::Fold(Fold::Max), corner, &[0], false, F32)?,
            b.gather(whole, x[2], &[0, 1], RULES)?,
            b.clamped_slice(whole, &[start, zero], &[1, 8], &[1, 1])?,
            b.scan(Fold::Sum, corner, 1, false)?,
            b.sort(corner, 1, false)?,
            b.dot(corner, &rows, corner, &rows, F32)?,
        ])
    };
    let small = [
        random(F32, &[3, 8], 1),
        integers(S32, &[3, 2], &[2, 1, 0, 0, 2, 1]),
        integers(S32, &[1], &[2]),
        random(F32, &[3], 2),
    ];
    let run = |cx: &tenrec_core::Context, columns: usize, fused: bool| {
        let mut args: Vec<Array> = vec![cx.allocate(&Spec::new(F32, &[3, columns])?)?];
        args.extend(place(cx, &small)?);
        let graph = graph(&args, spread);
        let graph = if fused { optimized(graph) } else { graph };
        execute(cx, &program(graph), args)?
            .into_iter()
            .map(|result| cx.to_host(result))
            .collect::<Result<Vec<_>>>()
    };
    if GPU.memory_stats().limit < 48 << 30 {
        return crate::standin::say(
            "SKIPPED: offsets beyond 32 bits, which need a GPU with 48 GiB",
        );
    }
    let (results, expected) =
        (on_gpu(|cx| run(cx, (1 << 30) + 8, true)).unwrap(), run(&host(), 8, false).unwrap());
    for (i, (result, expected)) in results.iter().zip(&expected).enumerate() {
        assert_close(result, expected, 1e-5, &format!("output {i}"));
    }
}
