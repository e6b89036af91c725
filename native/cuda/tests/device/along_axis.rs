//! Scans, sorts, and the kernels that go through the CPU.

use tenrec_core::expr::Fold;
use tenrec_core::op::Factor;
use tenrec_core::{DType::*, Scalar};

use crate::arrays::{edges, noise, random, tabulate};
use crate::harness::{GPU, agree, alone, call, execute, graph, options, place, program};

#[test]
fn scans_of_any_length_along_any_axis() {
    let shapes = [
        [1, 1, 1],
        [70, 3, 1],
        [5, 100, 1],
        [3, 300, 2],
        [2, 1025, 1],
        [1, 30_000, 1],
        [2, 7, 300],
        [1, 2000, 9],
    ];
    for shape in shapes {
        agree(0.0, &[random(S32, &shape, 1)], |b, x| {
            Ok(vec![b.scan(Fold::Sum, x[0], 1, false)?, b.scan(Fold::Sum, x[0], 1, true)?])
        });
    }
    let with_nan = tabulate(F32, &[900], |i| {
        Scalar::Real(if i == 700 { f64::NAN } else { (noise(1, i) % 5000) as f64 })
    });
    agree(0.0, &[with_nan], |b, x| Ok(vec![b.scan(Fold::Max, x[0], 0, false)?]));
    agree(0.0, &[random(U64, &[200], 1)], |b, x| Ok(vec![b.scan(Fold::Min, x[0], 0, false)?]));
    agree(-1e-12, &[random(C128, &[2, 200], 1)], |b, x| {
        Ok(vec![b.scan(Fold::Product, x[0], 1, false)?])
    });
}

#[test]
fn sorts_are_stable_at_any_length() {
    for (shape, axis) in [
        ([1, 1], 1),
        ([1500, 3], 1),
        ([5, 100], 1),
        ([2048, 2], 0),
        ([2, 2049], 1),
        ([1, 11_000], 1),
    ] {
        let length = shape[axis as usize];
        agree(0.0, &[random(S32, &shape, 1)], |b, x| {
            let top = b.argsort(x[0], axis, true, Some(length.min(5)), S64)?;
            Ok(vec![top, b.argsort(x[0], axis, length % 2 == 0, None, S64)?])
        });
    }
    agree(0.0, &[random(S32, &[9000], 1)], |b, x| {
        Ok(vec![b.argsort(x[0], 0, true, Some(3000), S64)?])
    });
}

#[test]
fn sorts_order_special_values() {
    for dtype in [F32, F64, U32, S64, U64] {
        let values = edges(dtype);
        let length = if dtype == F64 { 2100 } else { 200 };
        agree(
            0.0,
            &[tabulate(dtype, &[length], |i| values[noise(1, i) as usize % values.len()])],
            |b, x| Ok(vec![b.sort(x[0], 0, false)?, b.argsort(x[0], 0, true, None, S64)?]),
        );
    }
}

#[test]
fn sorts_of_many_elements_are_stable_and_order_special_values() {
    agree(0.0, &[random(S32, &[88_000, 3], 1)], |b, x| {
        Ok(vec![b.sort(x[0], 0, true)?, b.argsort(x[0], 0, false, Some(5000), S64)?])
    });
    for (dtype, shape) in [(F32, [1, 1 << 18]), (F64, [100, 2700])] {
        let values = edges(dtype);
        let x = tabulate(dtype, &shape, |i| values[noise(1, i) as usize % values.len()]);
        agree(0.0, &[x], |b, x| {
            Ok(vec![b.sort(x[0], 1, false)?, b.argsort(x[0], 1, true, None, S64)?])
        });
    }
}

#[test]
fn ffts_and_decompositions_go_through_the_cpu_and_say_so() {
    let inputs = [random(C64, &[2, 8], 1), random(F32, &[4, 4], 2)];
    let define = |b: &mut tenrec_core::Builder, x: &[usize]| {
        let spectrum = b.fft(x[0], 1, 8, false, C64)?;
        Ok([spectrum].into_iter().chain(b.factorize(Factor::Qr, x[1], false, F32)?).collect())
    };
    agree(0.0, &inputs, define);
    let program = program(graph(&inputs, define));
    let (results, report) =
        alone(|stream| call(stream, options(), |cx| execute(cx, &program, place(cx, &inputs)?)));
    assert!(
        results
            .unwrap()
            .iter()
            .all(|result| result.device() == GPU.default_stream().unwrap().device())
    );
    assert_eq!(report.hosted, [("fft", 256), ("qr", 192)]);
}
