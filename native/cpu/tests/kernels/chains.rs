//! Runs of float arithmetic that share one loop must round as their steps do alone.

use std::f32::consts::SQRT_2;

use tenrec_core::DType::{F32, F64};
use tenrec_core::expr::{Binary, Expr, Form, Unary};
use tenrec_core::{Array, Kernel, Spec};

use crate::cases::{Case, Values, check};
use crate::engine::{launch, run};
use crate::tensor::Tensor;

const STEPS: [Binary; 6] =
    [Binary::Add, Binary::Subtract, Binary::Multiply, Binary::Divide, Binary::Max, Binary::Min];
const FUNCTIONS: [Unary; 4] = [Unary::Erf, Unary::Exp, Unary::Sigmoid, Unary::Tanh];

fn array(values: &[f32], shape: &[usize]) -> Array {
    let fill = |bytes: &mut [u8]| {
        bytes.copy_from_slice(bytemuck::cast_slice(values));
        Ok(())
    };
    Array::filled_by(&Spec::new(F32, shape).unwrap(), fill).unwrap()
}

fn assert_chain(case: &mut Case, shape: [usize; 2], most_steps: usize) {
    let dtype = case.pick(&[F32, F32, F64]);
    let values = if case.one_in(3) { Values::Wild } else { Values::Fractions };
    let (mut expr, mut inputs) = (Expr::default(), vec![case.array(dtype, &shape, values)]);
    let (mut last, mut expected) = (expr.push(Form::Input(0), dtype), Tensor::of(&inputs[0]));
    for _ in 0..case.rng.usize(1..=most_steps) {
        if case.one_in(4) {
            // As one row, so that each element has another place in its vector.
            let (function, row) = (
                case.pick(&FUNCTIONS),
                Tensor { shape: vec![expected.values.len()], ..expected.clone() },
            );
            expected.values = run([&row.to_array()], |b, [x]| b.unary(function, x, dtype)).values;
            last = expr.push(Form::Unary(function, last), dtype);
            continue;
        }
        let (op, own, is_left) = (case.pick(&STEPS), case.part_of(&shape), case.one_in(4));
        inputs.push(case.array(dtype, &own, values));
        let (operand, other) = (
            expr.push(Form::Input(inputs.len() - 1), dtype),
            Tensor::of(&inputs[inputs.len() - 1]),
        );
        let (terms, tensors) = if is_left {
            ([operand, last], [&other, &expected])
        } else {
            ([last, operand], [&expected, &other])
        };
        expected =
            run(tensors.map(Tensor::to_array).each_ref(), |b, [x, y]| b.binary(op, x, y, dtype));
        last = expr.push(Form::Binary(op, terms[0], terms[1]), dtype);
    }
    expr.outputs.push(last);
    let kernel = case.note(Kernel::Map { expr, shape: shape[..].into() });
    launch(&kernel, &inputs, &[Spec::new(dtype, &shape).unwrap()])[0].assert_identical(&expected);
}

#[test]
fn chains_of_any_length_and_width() {
    check(700, |case| {
        let shape = [case.size(40), case.rng.usize(1..280)];
        assert_chain(case, shape, 11);
    });
}

#[test]
fn chains_over_arrays_that_are_fetched_ahead() {
    check(18, |case| {
        let cols = case.pick(&[3, 70, 512, 1021, 20_000]);
        assert_chain(case, [140_000 / cols, cols], 4);
    });
}

#[test]
fn dividing_by_one_number_rounds_as_dividing_by_each() {
    check(60, |case| {
        let shape = [300, 512];
        let scale = f64::from(case.rng.i32(-150..128)).exp2();
        let mut random = |scale: f64, count: usize| -> Vec<f32> {
            let mut one = || {
                // Nearly full and nearly empty fractions are the hardest to round.
                let fraction = match case.rng.u32(..8) {
                    0 => (1 << 23) - 1 - case.rng.u32(..3),
                    1 => case.rng.u32(..3),
                    _ => case.rng.u32(..1 << 23),
                };
                let sign = [1.0, 1.0, 1.0, -1.0, 0.0, -0.0][case.rng.usize(..6)];
                let size = scale * f64::from(case.rng.i32(-3..3)).exp2();
                (sign * size * f64::from(f32::from_bits(1f32.to_bits() | fraction))) as f32
            };
            (0..count).map(|_| one()).collect()
        };
        let dividends = random(scale, shape[0] * shape[1]);
        let divisors: Vec<_> = (0..75).flat_map(|i| random(f64::from(i - 37).exp2(), 4)).collect();
        let quotients: Vec<_> =
            dividends.iter().enumerate().map(|(i, x)| x / divisors[i / shape[1]]).collect();
        let operands = [&array(&dividends, &shape), &array(&divisors, &[shape[0], 1])];
        run(operands, |b, [x, y]| b.binary(Binary::Divide, x, y, F32))
            .assert_identical(&Tensor::of(&array(&quotients, &shape)));
    });
}

#[test]
fn a_division_ahead_of_a_function_rounds_as_it_does_alone() {
    check(200, |case| {
        let function = case.pick(&FUNCTIONS);
        let divisor = case.pick(&[SQRT_2, 1.5, 2.0 - f32::EPSILON, 1e-8, 0.7, 6.0, -1.3, 0.0]);
        let mut values =
            vec![0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, f32::MIN];
        values.extend((7..4096).map(|_| f32::from_bits(case.rng.u32(..))));
        case.rng.shuffle(&mut values);
        let (x, quotients) =
            (array(&values, &[4096]), values.iter().map(|x| x / divisor).collect::<Vec<_>>());
        let mut expr = Expr::default();
        let [a, b] = [0, 1].map(|i| expr.push(Form::Input(i), F32));
        let quotient = expr.push(Form::Binary(Binary::Divide, a, b), F32);
        let result = expr.push(Form::Unary(function, quotient), F32);
        expr.outputs.push(result);
        let kernel = Kernel::Map { expr, shape: x.shape().into() };
        launch(&kernel, &[x.clone(), array(&[divisor], &[])], &[x.spec()])[0].assert_identical(
            &run([&array(&quotients, &[4096])], |b, [x]| b.unary(function, x, F32)),
        );
    });
}
