//! Scalar functions, casts, layouts and copies.

use tenrec_core::build::Padding;
use tenrec_core::exec::run_once;
use tenrec_core::expr::{Binary, Compare, Expr, Form, Unary};
use tenrec_core::{Array, Builder, DType, DType::*, Kernel, Kind, Scalar, Spec};

use crate::arrays::{edges, integers, random, scalar, tabulate};
use crate::harness::{agree, agree_fused, both_fail, compare};

const LANES: [DType; 8] = [S32, U32, S64, U64, F32, F64, C64, C128];

/// One kernel with an output for each of `terms`, over the inputs as terms 0 and up.
#[track_caller]
fn agree_on_terms(
    tolerance: f64,
    inputs: &[Array],
    terms: impl IntoIterator<Item = (Form, DType)>,
) {
    let (mut expr, shape) = (Expr::default(), inputs[0].shape());
    for (i, input) in inputs.iter().enumerate() {
        expr.push(Form::Input(i), input.dtype());
    }
    expr.outputs = terms.into_iter().map(|(form, dtype)| expr.push(form, dtype)).collect();
    let specs: Vec<_> =
        expr.outputs.iter().map(|&term| Spec::new(expr.dtype(term), shape).unwrap()).collect();
    let kernel = Kernel::Map { expr, shape: shape.into() };
    let error = compare(tolerance, inputs, |cx, args| {
        let outs: Vec<_> = specs.iter().map(|spec| cx.allocate(spec).unwrap()).collect();
        // SAFETY: the outputs are new and have the types of their terms.
        unsafe { cx.device.launch(cx, &kernel, &args, &outs) }.map(|()| outs)
    });
    assert_eq!(error, None);
}

fn samples(lane: DType) -> Vec<Scalar> {
    let parts = [0.0, 1e-9, 0.3, -0.4, 1.0, -1.0, 2.0, -3.5];
    let complex = parts.into_iter().flat_map(|re| parts.map(|im| Scalar::Complex(re, im)));
    if lane.is_complex() { complex.collect() } else { edges(lane) }
}

/// Each device may be 4 ULP from the truth.
fn tolerance(lane: DType) -> f64 {
    match lane {
        F32 => -1e-6,
        F64 => -2e-15,
        C64 => 1e-6,
        _ => 1e-13,
    }
}

#[test]
fn unary_functions() {
    for lane in LANES {
        let values = samples(lane);
        let ops =
            Unary::ALL.iter().filter(|&&op| op.accepts(lane.kind()) && op != Unary::CheckDivisor);
        let x = tabulate(lane, &[values.len()], |i| values[i]);
        agree_on_terms(tolerance(lane), &[x], ops.map(|&op| (Form::Unary(op, 0), op.result(lane))));
    }
}

#[test]
fn binary_functions_and_comparisons() {
    for lane in LANES {
        let (values, n) = (samples(lane), samples(lane).len());
        let (a, b) = (
            tabulate(lane, &[n * n], |i| values[i / n]),
            tabulate(lane, &[n * n], |i| values[i % n]),
        );
        let checked = |keep: fn(i128) -> bool| {
            let stored = crate::arrays::values(&b);
            tabulate(lane, &[n * n], |i| {
                if matches!(stored[i], Scalar::Integer(x) if !keep(x)) {
                    Scalar::Integer(3)
                } else {
                    stored[i]
                }
            })
        };
        let inputs = [a, b.clone(), checked(|x| x != 0), checked(|x| x >= 0)];
        let binary = Binary::ALL.iter().filter(|op| op.accepts(lane.kind())).map(|&op| {
            let right = match op {
                Binary::Quotient | Binary::Remainder => 2,
                Binary::Pow | Binary::LeftShift | Binary::RightShift => 3,
                _ => 1,
            };
            (Form::Binary(op, 0, right), lane)
        });
        let ordered = if lane.kind() == Kind::Complex { &Compare::ALL[..2] } else { Compare::ALL };
        agree_on_terms(
            tolerance(lane),
            &inputs,
            binary.chain(ordered.iter().map(|&op| (Form::Compare(op, 0, 1), U8))),
        );
    }
}

#[test]
fn casts_between_all_types_are_exact() {
    for &from in DType::ALL {
        let values = edges(from);
        let x = match from.bits() {
            8 => Array::filled_by(&Spec::new(from, &[256]).unwrap(), |bytes| {
                bytes.iter_mut().zip(0..=255).for_each(|(byte, bits)| *byte = bits);
                Ok(())
            })
            .unwrap(),
            _ => tabulate(from, &[values.len()], |i| values[i]),
        };
        agree_on_terms(
            0.0,
            &[x],
            DType::ALL.iter().filter(|&&to| to != from).map(|&to| (Form::Cast(0), to)),
        );
    }
}

#[test]
fn dense_arrays_of_any_length_and_alignment() {
    for length in [1, 3, 4, 5, 2047, 2048, 2049, 5000] {
        let inputs =
            [random(U8, &[length + 4], 1), random(F32, &[length + 4], 2), scalar(F32, 0.5)];
        agree(0.0, &inputs, |b, x| {
            let select = |start: isize| {
                let [mask, values] = [x[0], x[1]]
                    .map(|x| b.slice(x, &[start], &[start + length as isize], &[1]).unwrap());
                b.select(mask, values, x[2], F32)
            };
            [0, 1, 4].map(select).into_iter().collect()
        });
    }
}

#[test]
fn strided_broadcast_and_transposed_operands() {
    for (rows, columns) in [(64, 48), (24, 32), (33, 17), (5, 8)] {
        let inputs = [[rows, columns], [columns, rows], [1, columns], [rows, 1]]
            .map(|shape| random(F32, &shape, shape[0]));
        agree_fused(0.0, &inputs, |b, x| {
            let (transposed, reversed) = (b.transpose(x[1], &[1, 0])?, b.reverse(x[0], &[0, 1])?);
            let terms = [transposed, x[2], x[3], reversed];
            Ok(vec![
                terms
                    .into_iter()
                    .try_fold(x[0], |sum, term| b.binary(Binary::Add, sum, term, F32))?,
            ])
        });
    }
}

#[test]
fn copies_of_every_width() {
    for dtype in [S8, BF16, F32, C64, C128] {
        agree(
            0.0,
            &[random(dtype, &[6, 32], 1), random(dtype, &[6, 16], 2), random(dtype, &[], 3)],
            |b, x| {
                let padding = [
                    Padding { low: 2, high: -1, interior: 1 },
                    Padding { low: 1, high: 2, interior: 0 },
                ];
                Ok(vec![b.concatenate(&x[..2], 1, dtype)?, b.pad(x[0], x[2], &padding, dtype)?])
            },
        );
    }
}

#[test]
fn iota_and_random_bits() {
    agree(0.0, &[integers(U32, &[2], &[7, 42])], |b, x| {
        Ok(vec![
            b.iota(S32, &[1025], None)?,
            b.iota(S64, &[3, 7], Some(1))?,
            b.random_bits(x[0], &[301])?,
        ])
    });
}

#[test]
fn more_parameters_than_a_launch_can_pass() {
    let shape = [2; 12];
    let inputs: Vec<_> = (0..40usize)
        .map(|i| {
            let own: Vec<_> = (0..12)
                .map(|axis| if axis == i % 12 || axis == i * 5 % 12 { 2 } else { 1 })
                .collect();
            random(S32, &own, i).broadcast_to(&shape).unwrap()
        })
        .collect();
    let sums = (1..40).map(|i| (Form::Binary(Binary::BitwiseXor, i - 1, i), S32));
    agree_on_terms(0.0, &inputs, sums.step_by(13));
}

#[test]
fn bad_integer_operands_raise_and_later_work_goes_on() {
    let inputs = [integers(S32, &[5], &[1, 2, 3, 4, 5]), integers(S32, &[5], &[1, 0, -3, 2, -9])];
    let zero = [inputs[0].clone(), scalar(S32, 0.0)];
    for inputs in [&inputs, &zero] {
        both_fail("integer division by zero", inputs, |b, x| {
            Ok(vec![b.binary(Binary::Quotient, x[0], x[1], S32)?])
        });
    }
    both_fail("integer division by zero", &inputs, |b, x| {
        Ok(vec![b.binary(Binary::Divide, x[0], x[1], F32)?])
    });
    both_fail("negative integer exponent -3", &inputs, |b, x| {
        Ok(vec![b.binary(Binary::Pow, x[0], x[1], S32)?])
    });
    both_fail("cannot shift by -3", &inputs, |b, x| {
        Ok(vec![b.binary(Binary::LeftShift, x[0], x[1], S32)?])
    });

    // The zero that follows this view is read with it, as part of a group, but is no operand.
    agree(0.0, &[inputs[0].clone(), integers(S32, &[6], &[1, 2, 3, 4, 5, 0])], |b, x| {
        let divisors = b.slice(x[1], &[0], &[5], &[1])?;
        Ok(vec![b.binary(Binary::Quotient, x[0], divisors, S32)?])
    });
}

#[test]
fn eager_work_on_transposed_arrays_runs_in_their_order() {
    let inputs = [tabulate(F32, &[130, 150], |i| Scalar::Real(i as f64)), scalar(F32, 2.0)];
    let difference = compare(0.0, &inputs, |cx, args| {
        let mut b = Builder::new();
        let [x, factor] = [0, 1].map(|i| b.constant(args[i].clone()));
        let x = b.transpose(x, &[1, 0])?;
        let product = b.binary(Binary::Multiply, x, factor, F32)?;
        let results = run_once(cx, &b.finish(&[product])?)?;
        assert!(results[0].layout().is_column_major());
        Ok(results.into_vec())
    });
    assert_eq!(difference, None);
}
