//! Matrix products and convolutions. Small real ones have a kernel of their own, so the tests reach
//! cuBLAS with complex numbers, or with sizes of `LARGE`.

use tenrec_core::build::{Conv, DotAxes, Padding};
use tenrec_core::expr::{Binary, Unary};
use tenrec_core::{Array, Builder, DType, DType::*, Result, Scalar, Value};
use tenrec_cuda::Options;

use crate::arrays::{assert_close, random, scalar, tabulate, values};
use crate::harness::{
    GPU, agree, agree_fused, alone, call, execute, graph, host, options, place, program,
};

const LARGE: usize = 256;

fn axes(contracted: &[isize], batch: &[isize]) -> DotAxes {
    DotAxes { contracted: contracted.into(), batch: batch.into() }
}

fn matmul(b: &mut Builder, left: Value, right: Value, out: DType) -> Result<Value> {
    b.dot(left, &axes(&[1], &[]), right, &axes(&[0], &[]), out)
}

#[test]
fn products_of_every_type() {
    let types = [
        (F32, F32, F32),
        (F64, F64, F64),
        (C64, C64, C64),
        (C128, C128, C128),
        (F16, F16, F32),
        (BF16, F32, F32),
        (F16, BF16, F32),
        (S32, S32, S32),
        (U8, S64, S64),
    ];
    for (left, right, out) in types {
        agree(1e-5, &[random(left, &[7, 20], 1), random(right, &[20, 12], 2)], |b, x| {
            Ok(vec![matmul(b, x[0], x[1], out)?])
        });
    }
}

#[test]
fn large_products_of_every_float_type() {
    let types =
        [(F32, F32, F32), (F64, F64, F64), (F16, F16, F32), (BF16, F32, F32), (F16, BF16, F32)];
    for (left, right, out) in types {
        let inputs = [random(left, &[LARGE, LARGE], 1), random(right, &[LARGE, LARGE - 1], 2)];
        agree(1e-3, &inputs, |b, x| Ok(vec![matmul(b, x[0], x[1], out)?]));
    }
}

#[test]
fn thin_batches_are_right_whichever_axis_is_dense() {
    // Each stores `[batch, free, summed]` in another order, which the view undoes.
    let orders: [([usize; 3], [isize; 3]); 3] =
        [([0, 1, 2], [0, 1, 2]), ([2, 0, 1], [1, 2, 0]), ([1, 2, 0], [2, 0, 1])];
    for (left, right) in orders.into_iter().flat_map(|left| orders.map(|right| (left, right))) {
        let inputs = [(left, [4, 12, 8], 1), (right, [4, 3, 8], 2)]
            .map(|((stored, _), sizes, seed)| random(F32, &stored.map(|axis| sizes[axis]), seed));
        agree(1e-5, &inputs, |b, x| {
            let (tall, short) = (b.transpose(x[0], &left.1)?, b.transpose(x[1], &right.1)?);
            let along = axes(&[2], &[0]);
            Ok(vec![
                b.dot(tall, &along, short, &along, F32)?,
                b.dot(short, &along, tall, &along, F32)?,
            ])
        });
    }
}

#[test]
fn thin_products_of_any_size_either_way_round() {
    let sizes = [
        (F32, [1, 576, 192]),
        (F32, [1, 3001, 67]),
        (F32, [3, 8, 1100]),
        (F32, [19, 100, 12]),
        (F32, [70, 40, 1]),
        (F32, [2, 40_000, 2]),
        (F64, [9, 130, 34]),
        (BF16, [5, 72, 40]),
    ];
    for (dtype, [m, k, n]) in sizes {
        let inputs =
            [random(dtype, &[m, k], 1), random(dtype, &[k, n], 2), random(dtype, &[n, k], 3)];
        agree(1e-3, &inputs, |b, x| {
            let transposed = b.transpose(x[2], &[1, 0])?;
            Ok(vec![
                matmul(b, x[0], x[1], dtype.lane())?,
                matmul(b, x[0], transposed, dtype.lane())?,
            ])
        });
    }
}

#[test]
fn operands_in_any_layout() {
    [F32, C64].into_iter().for_each(in_any_layout);
}

fn in_any_layout(dtype: DType) {
    agree(
        1e-5,
        &[
            random(dtype, &[12, 12], 1),
            random(dtype, &[24, 24], 2),
            random(dtype, &[12], 3),
            scalar(dtype, 2.0),
        ],
        |b, x| {
            let views = [
                x[0],
                b.transpose(x[0], &[1, 0])?,
                b.reverse(x[0], &[0])?,
                b.slice(x[1], &[1, 3], &[13, 15], &[1, 1])?,
                b.slice(x[1], &[0, 0], &[24, 24], &[2, 2])?,
                b.broadcast(x[2], &[12, 12])?,
                b.broadcast(x[3], &[12, 12])?,
            ];
            let mut products =
                vec![b.dot(x[2], &axes(&[0], &[]), x[0], &axes(&[0], &[]), dtype)?];
            for view in views {
                products.extend([
                    matmul(b, view, x[0], dtype)?,
                    matmul(b, x[0], view, dtype)?,
                    matmul(b, view, x[2], dtype)?,
                ]);
            }
            Ok(products)
        },
    );
}

#[test]
fn batches_that_merge_loop_or_must_be_packed() {
    let cases = [(C64, 1, 3), (C64, 2, 5), (C64, 9, 10), (F32, 1, 3), (F32, 9, 10)];
    for (dtype, count, heads) in cases {
        agree(
            1e-5,
            &[
                random(dtype, &[count, 6, heads, 4], 1),
                random(dtype, &[count, heads, 4, 5], 2),
                random(dtype, &[4, 5], 3),
            ],
            |b, x| {
                let rights =
                    [x[1], b.reverse(x[1], &[1])?, b.broadcast(x[2], &[count, heads, 4, 5])?];
                rights
                    .map(|right| {
                        b.dot(x[0], &axes(&[3], &[0, 2]), right, &axes(&[2], &[0, 1]), dtype)
                    })
                    .into_iter()
                    .collect()
            },
        );
    }
}

#[test]
fn epilogues() {
    let cases = [
        (F32, 1e-5, [9, 16, 8]),
        (BF16, 2e-2, [9, 16, 8]),
        (F32, 1e-3, [LARGE; 3]),
        (BF16, 2e-2, [LARGE; 3]),
    ];
    for (dtype, tolerance, [m, k, n]) in cases {
        agree_fused(
            tolerance,
            &[random(dtype, &[m, k], 1), random(dtype, &[k, n], 2), random(dtype, &[n], 3)],
            |b, x| {
                let product = matmul(b, x[0], x[1], dtype)?;
                let biased = b.binary(Binary::Add, product, x[2], dtype)?;
                let activated = b.unary(Unary::Tanh, biased, dtype)?;
                Ok(vec![activated, b.dot(x[0], &axes(&[1], &[]), x[0], &axes(&[1], &[]), dtype)?])
            },
        );
    }
}

fn conv(b: &mut Builder, x: &[Value], groups: usize, order: [isize; 4]) -> Result<Vec<Value>> {
    let conv = Conv {
        steps: [2, 1][..].into(),
        padding: vec![Padding { low: 1, high: 1, interior: 0 }; 2],
        kernel_dilations: [1, 2][..].into(),
        feature_groups: groups,
        batch_groups: 1,
        permutations: [order.into(), vec![0, 1, 2, 3], order.into()],
    };
    Ok(vec![b.conv(x[0], x[1], &conv, b.spec(x[0]).dtype)?])
}

#[test]
fn convolutions() {
    for (dtype, groups) in [(F32, 1), (F32, 2), (C64, 1), (C64, 2)] {
        for (shape, order) in [([3, 4, 9, 8], [0, 1, 2, 3]), ([3, 9, 8, 4], [0, 3, 1, 2])] {
            agree(
                1e-5,
                &[random(dtype, &shape, 1), random(dtype, &[6, 4 / groups, 3, 3], 2)],
                |b, x| conv(b, x, groups, order),
            );
        }
    }
}

#[test]
fn a_convolution_packs_its_windows_piece_by_piece() {
    for (shape, order) in [([16, 4, 9, 8], [0, 1, 2, 3]), ([16, 9, 8, 4], [0, 3, 1, 2])] {
        let inputs = [random(C64, &shape, 1), random(C64, &[2, 4, 3, 3], 2)];
        let program = program(graph(&inputs, |b, x| conv(b, x, 1, order)));
        let result = alone(|stream| {
            let before = GPU.ledger().stats(0);
            // The windows alone would take 138,240 bytes.
            GPU.ledger().set_limit(before.active + 120_000);
            let (result, _) = call(stream, options(), |cx| {
                cx.to_host(execute(cx, &program, place(cx, &inputs)?)?.remove(0))
            });
            GPU.ledger().set_limit(before.limit);
            result.unwrap()
        });
        assert_close(
            &result,
            &execute(&host(), &program, inputs.into()).unwrap()[0],
            1e-5,
            "the convolution",
        );
    }
}

#[test]
fn tf32_is_used_only_on_request() {
    let precise = 1.0 + 2f64.powi(-15);
    let inputs = [
        tabulate(F32, &[LARGE, LARGE], |_| Scalar::Real(precise)),
        tabulate(F32, &[LARGE, LARGE], |i| Scalar::Integer((i % (LARGE + 1) == 0).into())),
    ];
    let program = program(graph(&inputs, |b, x| Ok(vec![matmul(b, x[0], x[1], F32)?])));
    let first = |tf32| {
        let options = tenrec_cuda::Options { tf32, ..options() };
        let (result, _) = alone(|stream| {
            call(stream, options, |cx| {
                cx.to_host(execute(cx, &program, place(cx, &inputs)?)?.remove(0))
            })
        });
        values(&result.unwrap())[0].real()
    };
    assert_eq!(first(false), precise);
    // A GPU may keep the precision that it was allowed to drop.
    assert!(first(true) == 1.0 || crate::harness::is_real() && first(true) == precise);
}

#[test]
fn only_a_new_kind_of_large_product_has_to_wait() {
    let product = |depth| [random(F32, &[LARGE, depth], 1), random(F32, &[depth, LARGE], 2)];
    alone(|stream| {
        let run = |inputs: &[Array], may_wait| {
            let program = program(graph(inputs, |b, x| Ok(vec![matmul(b, x[0], x[1], F32)?])));
            let args = call(stream, options(), |cx| place(cx, inputs)).0.unwrap();
            call(stream, Options { may_wait, ..options() }, |cx| execute(cx, &program, args))
        };
        let waited = run(&product(333), true).0.unwrap().remove(0);
        run(&product(333), true).0.unwrap();
        let queued = run(&product(333), false).0.unwrap().remove(0);
        assert!(run(&product(334), false).1.gave_up);
        let [waited, queued] =
            [waited, queued].map(|x| call(stream, options(), |cx| cx.to_host(x)).0.unwrap());
        assert_close(&queued, &waited, 0.0, "the product");
    });
}
