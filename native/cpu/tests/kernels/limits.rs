//! Work too long to finish, and arrays too large for 32-bit offsets.

use std::cell::Cell;

use tenrec_core::DType::{self, *};
use tenrec_core::Scalar::Integer;
use tenrec_core::build::{Aggregate, DotAxes, Padding, Window};
use tenrec_core::exec::run_once;
use tenrec_core::expr::{Fold, Unary};
use tenrec_core::op::Factor;
use tenrec_core::{Array, Builder, Context, ErrorKind, Result, Spec, Value};

use crate::engine::{DEVICES, graph, run, view};
use crate::indexing::FROM_END;
use crate::tensor::Tensor;

fn zeros(dtype: DType, shape: &[usize]) -> Array {
    let fill = |bytes: &mut [u8]| {
        bytes.fill(0);
        Ok(())
    };
    Array::filled_by(&Spec::new(dtype, shape).unwrap(), fill).unwrap()
}

/// The caller dies once the work has begun. Work that asks only at its start would finish, or never end.
#[track_caller]
fn assert_stops<const N: usize>(
    args: [&Array; N],
    call: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
) {
    let graph = graph(args, call).unwrap();
    // Helpers could finish any other work while the caller's thread is not scheduled.
    let is_endless = (1e10..f64::INFINITY).contains(&graph.cost());
    for cpu in &DEVICES[..if is_endless { 2 } else { 1 }] {
        let asked = Cell::new(0);
        let cx = Context { wanted: &|| asked.replace(asked.get() + 1) < 3, ..Context::new(cpu) };
        assert_eq!(run_once(&cx, &graph).err().map(|error| error.kind), Some(ErrorKind::Cancelled));
    }
}

#[test]
fn long_kernels_notice_that_their_caller_died() {
    const N: usize = 1 << 23;
    let (x, square) = (zeros(F32, &[N]), zeros(F32, &[1500, 1500]));
    let endless = |dtype| zeros(dtype, &[1024]).broadcast_to(&[1 << 30, 1024]).unwrap();
    let axes = |axis| DotAxes { contracted: vec![axis], batch: vec![] };
    assert_stops([&x], |b, [x]| b.unary(Unary::Tan, x, F32));
    assert_stops([&endless(F32)], |b, [x]| {
        b.reduce(Aggregate::Fold(Fold::Sum), x, &[0, 1], false, F32)
    });
    assert_stops([&endless(F32)], |b, [x]| {
        b.reduce(Aggregate::Fold(Fold::Max), x, &[0], false, F32)
    });
    assert_stops([&square], |b, [x]| b.dot(x, &axes(1), x, &axes(0), F32));
    assert_stops([&x], |b, [x]| b.sort(x, 0, false));
    assert_stops([&x], |b, [x]| b.scan(Fold::Sum, x, 0, false));
    assert_stops([&x], |b, [x]| b.arg_extreme(x, 0, true, false, S64));
    assert_stops([&x, &zeros(S32, &[N])], |b, [x, indices]| b.take(x, indices, 0, FROM_END));
    assert_stops([&zeros(F32, &[1, 1024]), &endless(S32), &endless(F32)], |b, args| {
        b.scatter_along_axis(args, 0, true, FROM_END, F32)
    });
    assert_stops([&zeros(C64, &[4096, 1024])], |b, [x]| b.fft(x, 1, 1024, false, C64));
    assert_stops([&zeros(F32, &[2000, 30, 30])], |b, [x]| {
        Ok(b.factorize(Factor::Lu, x, false, F32)?[0])
    });
    let window = Window {
        shape: vec![N / 2].into(),
        steps: vec![1].into(),
        dilations: vec![1].into(),
        padding: vec![Padding::default()],
    };
    assert_stops([&x, &zeros(F32, &[N / 2 + 1]), &zeros(F32, &[])], |b, args| {
        b.window_scatter(args, true, &window, F32)
    });
}

/// Only the pages that are written take memory.
#[test]
fn offsets_reach_beyond_32_bits() {
    const ROW: usize = (1 << 30) + 64;
    let expected = Tensor::from_fn(U8, &[5, 40], |i| Integer((40 * i[0] + i[1]) as i128));
    let large = Array::filled_by(&Spec::new(U8, &[5, ROW]).unwrap(), |bytes| {
        (0..200).for_each(|i| bytes[i / 40 * ROW + i % 40] = i as u8);
        Ok(())
    });
    let large = large.unwrap();
    let x = view(&large, |b, x| b.slice(x, &[0, 0], &[5, 40], &[1, 1]));
    run([&x], |b, [x]| b.cast(x, F32)).assert_identical(&expected.cast(F32));
    run([&x], |b, [x]| b.reshape(x, &[200]))
        .assert_identical(&Tensor { shape: vec![200], ..expected.clone() });
    run([&x], |b, [x]| b.reduce(Aggregate::Fold(Fold::Sum), x, &[0], true, S32))
        .assert_identical(&expected.fold(Fold::Sum, &[0], S32));

    let rows = Tensor::from_fn(S32, &[5], |i| Integer(i[0] as i128)).to_array();
    run([&x, &rows], |b, [x, rows]| b.take(x, rows, 0, FROM_END)).assert_identical(&expected);
    let rows = Tensor::from_fn(S32, &[5, 40], |i| Integer(i[0] as i128)).to_array();
    run([&x, &rows], |b, [x, rows]| b.take_along_axis(x, rows, 0, FROM_END))
        .assert_identical(&expected);
    let flat = view(&large, |b, x| b.reshape(x, &[5 * ROW]));
    for (dtype, shift) in [(U64, 0), (S64, 5 * ROW as i128)] {
        let places =
            Tensor::from_fn(dtype, &[5, 40], |i| Integer((i[0] * ROW + i[1]) as i128 - shift))
                .to_array();
        run([&flat, &places], |b, [x, places]| b.take(x, places, 0, FROM_END))
            .assert_identical(&expected);
    }
}

#[test]
fn results_too_large_for_the_caches_are_written_whole() {
    let (rows, cols) = (2051, 4099);
    let cx = tenrec_core::Context::new(&crate::engine::DEVICES[1]);
    let graph = crate::engine::graph([], |builder, []| {
        let [down, across] = [0, 1].map(|axis| builder.iota(DType::S32, &[rows, cols], Some(axis)));
        builder.binary(tenrec_core::expr::Binary::Subtract, down?, across?, DType::S32)
    });
    let result = tenrec_core::exec::run_once(&cx, &graph.unwrap()).unwrap().remove(0);
    let values: &[i32] = bytemuck::cast_slice(result.host_bytes().unwrap());
    assert!(
        values.iter().enumerate().all(|(i, &value)| value == (i / cols) as i32 - (i % cols) as i32)
    );
}
