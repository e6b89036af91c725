//! Runs of f32 arithmetic that share one loop must round as their steps do alone.

use tenrec_core::DType::F32;
use tenrec_core::expr::{Binary, Expr, Form, Unary};
use tenrec_core::{Kernel, Spec};

use crate::cases::{Case, Values, check};
use crate::engine::{launch, run};
use crate::tensor::Tensor;

const STEPS: [Binary; 5] =
    [Binary::Add, Binary::Subtract, Binary::Multiply, Binary::Divide, Binary::Max];
const FUNCTIONS: [Unary; 4] = [Unary::Erf, Unary::Exp, Unary::Sigmoid, Unary::Tanh];

fn assert_chain(case: &mut Case, shape: [usize; 2], most_steps: usize) {
    let values = if case.one_in(3) { Values::Wild } else { Values::Fractions };
    let (mut expr, mut inputs) = (Expr::default(), vec![case.array(F32, &shape, values)]);
    let (mut last, mut expected) = (expr.push(Form::Input(0), F32), Tensor::of(&inputs[0]));
    for _ in 0..case.rng.usize(1..=most_steps) {
        if case.one_in(4) {
            // As one row, so that each element has another place in its vector.
            let (function, row) = (
                case.pick(&FUNCTIONS),
                Tensor { shape: vec![expected.values.len()], ..expected.clone() },
            );
            expected.values = run([&row.to_array()], |b, [x]| b.unary(function, x, F32)).values;
            last = expr.push(Form::Unary(function, last), F32);
            continue;
        }
        let (op, own, is_left) = (case.pick(&STEPS), case.part_of(&shape), case.one_in(4));
        inputs.push(case.array(F32, &own, values));
        let (operand, other) =
            (expr.push(Form::Input(inputs.len() - 1), F32), Tensor::of(&inputs[inputs.len() - 1]));
        let (terms, tensors) = if is_left {
            ([operand, last], [&other, &expected])
        } else {
            ([last, operand], [&expected, &other])
        };
        expected =
            run(tensors.map(Tensor::to_array).each_ref(), |b, [x, y]| b.binary(op, x, y, F32));
        last = expr.push(Form::Binary(op, terms[0], terms[1]), F32);
    }
    expr.outputs.push(last);
    let kernel = case.note(Kernel::Map { expr, shape: shape[..].into() });
    launch(&kernel, &inputs, &[Spec::new(F32, &shape).unwrap()])[0].assert_identical(&expected);
}

#[test]
fn chains_of_any_length_and_width() {
    check(500, |case| {
        let shape = [case.size(40), case.rng.usize(1..280)];
        assert_chain(case, shape, 11);
    });
}

#[test]
fn chains_over_arrays_that_are_fetched_ahead() {
    check(12, |case| {
        let cols = case.pick(&[3, 70, 512, 1021, 20_000]);
        assert_chain(case, [140_000 / cols, cols], 4);
    });
}
