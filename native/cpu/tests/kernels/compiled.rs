//! Steps that become one loop of machine code must give the same bits as they do alone.

use tenrec_core::DType::{self, *};
use tenrec_core::expr::{Binary, Compare, Expr, Fold, Form, TermId, Unary};
use tenrec_core::{Array, Kernel, Kind, Scalar, Spec};

use crate::cases::{Case, Values, check};
use crate::engine::{launch, view};
use crate::tensor::Tensor;

/// Less work than this is never compiled.
const COMPILED: usize = 1024;
const TYPES: [DType; 16] =
    [F32, F32, F32, F32, F64, F64, F16, BF16, S32, U32, S64, U64, S8, U8, S16, U16];
const UNARIES: [Unary; 14] = {
    use Unary::*;
    [Negate, Abs, Sign, Floor, Ceil, Round, BitwiseNot, IsNan, Sqrt, Rsqrt, Exp, Erf, Sigmoid, Tanh]
};
const BINARIES: [Binary; 11] = {
    use Binary::*;
    [
        Add, Subtract, Multiply, Divide, Min, Max, BitwiseAnd, BitwiseOr, BitwiseXor, LeftShift,
        RightShift,
    ]
};

/// One of the terms, mostly a recent one, in `lane`.
fn operand(case: &mut Case, expr: &mut Expr, lane: DType) -> TermId {
    let term = expr.terms.len() - case.size(expr.terms.len());
    expr.widen(term, lane)
}

fn grow(case: &mut Case, expr: &mut Expr, types: &[DType]) {
    let lane = types[case.rng.usize(..types.len())].lane();
    let [a, mut b] = [0, 1].map(|_| operand(case, expr, lane));
    let (unary, binary) = (UNARIES[case.rng.usize(..14)], BINARIES[case.rng.usize(..11)]);
    let (form, dtype) = match case.rng.u8(..10) {
        0 => (Form::Compare(Compare::ALL[case.rng.usize(..6)], a, b), U8),
        1 => (Form::Select(operand(case, expr, S32), a, b), lane),
        2 => (Form::Cast(a), types[case.rng.usize(..types.len())]),
        3 | 4 if unary.accepts(lane.kind()) => (Form::Unary(unary, a), unary.result(lane)),
        _ if binary.accepts(lane.kind()) => {
            if matches!(binary, Binary::LeftShift | Binary::RightShift)
                && (lane.kind() == Kind::Signed || case.rng.bool())
            {
                let low_bits = expr.push(Form::Literal(127), lane);
                b = expr.push(Form::Binary(Binary::BitwiseAnd, b, low_bits), lane);
            }
            (Form::Binary(binary, a, b), lane)
        }
        _ => return,
    };
    expr.push(form, dtype);
}

fn map(expr: &Expr, shape: [usize; 2], inputs: &[Array]) -> Vec<Tensor> {
    let spec = |&output: &TermId| Spec::new(expr.dtype(output), &shape).unwrap();
    let kernel = Kernel::Map { expr: expr.clone(), shape: shape[..].into() };
    launch(&kernel, inputs, &expr.outputs.iter().map(spec).collect::<Vec<_>>())
}

/// Compares some rows of the whole with what pieces too small to be compiled give.
fn assert_as_in_pieces(
    expr: &Expr,
    [rows, cols]: [usize; 2],
    inputs: &[Array],
    checked: impl Iterator<Item = usize>,
) {
    let wholes = map(expr, [rows, cols], inputs);
    for (row, col) in
        checked.flat_map(|row| (0..cols).step_by(COMPILED - 1).map(move |col| (row, col)))
    {
        let length = (COMPILED - 1).min(cols - col);
        let piece = |input: &Array| {
            let (starts, stops) =
                ([row, col].map(|i| i as isize), [row + 1, col + length].map(|i| i as isize));
            view(&input.broadcast_to(&[rows, cols]).unwrap(), |b, x| {
                b.slice(x, &starts, &stops, &[1, 1])
            })
        };
        let expected = map(expr, [1, length], &inputs.iter().map(piece).collect::<Vec<_>>());
        for (whole, expected) in wholes.iter().zip(&expected) {
            Tensor::from_fn(whole.dtype, &[1, length], |i| whole.at(&[row, col + i[1]]))
                .assert_identical(expected);
        }
    }
}

fn assert_random(case: &mut Case, shape: [usize; 2], most_terms: usize, outputs: usize) {
    let types: Vec<_> = (0..case.size(3)).map(|_| case.pick(&TYPES)).collect();
    let (mut expr, mut inputs) = (Expr::default(), Vec::new());
    for position in 0..case.size(6) {
        let (dtype, own) = (case.pick(&types), case.part_of(&shape));
        inputs.push(case.array(dtype, &own, Values::Wild));
        expr.push(Form::Input(position), dtype);
    }
    (0..case.rng.usize(2..most_terms)).for_each(|_| grow(case, &mut expr, &types));
    expr.outputs.push(expr.terms.len() - 1);
    (1..outputs).for_each(|_| expr.outputs.push(case.rng.usize(..expr.terms.len())));
    let rows = [0, case.rng.usize(..shape[0]), shape[0] - 1];
    assert_as_in_pieces(&case.note(expr), shape, &inputs, rows.into_iter());
}

#[test]
fn any_steps_types_and_lengths_of_rows() {
    check(3000, |case| {
        let (cols, outputs) = (case.size(3000), case.size(6));
        let rows = COMPILED.div_ceil(cols) + case.rng.usize(..3);
        assert_random(case, [rows, cols], 20, outputs);
    });
}

#[test]
fn more_values_than_there_are_registers() {
    check(60, |case| assert_random(case, [3, 700], 100, 4));
    check(20, |case| assert_random(case, [24, 700], 250, 4));
}

#[test]
fn results_that_are_streamed_from_any_alignment() {
    check(6, |case| {
        let (cols, dtype) = (case.pick(&[2048, 2051, 4100]), case.pick(&[F16, F32, F64]));
        let shape = [(18 << 20) / dtype.width() / cols, cols];
        let inputs = [[shape[0], 1], [1, cols]].map(|own| case.array(dtype, &own, Values::Wild));
        let mut expr = Expr::default();
        let [a, b] = [0, 1].map(|position| expr.push(Form::Input(position), dtype));
        let is_less = expr.push(Form::Compare(Compare::Less, a, b), U8);
        let sum = expr.push(Form::Binary(Binary::Add, a, b), dtype.lane());
        let picked = expr.push(Form::Select(is_less, sum, a), dtype.lane());
        expr.outputs = [sum, picked].into_iter().map(|term| expr.cast(term, dtype)).collect();
        let whole = Array::filled_by(&Spec::new(dtype, &shape).unwrap(), |bytes| {
            case.rng.fill(bytes);
            Ok(())
        });
        let inputs = [whole.unwrap(), inputs[case.rng.usize(..2)].clone()];
        assert_as_in_pieces(&expr, shape, &inputs, (0..shape[0]).step_by(97));
    });
}

/// Adds one of the things that norms and softmaxes do along rows.
fn grow_along_rows(case: &mut Case, expr: &mut Expr, lane: DType) {
    let x = operand(case, expr, lane);
    let mut push = |form| expr.push(form, lane);
    let term = match case.rng.u8(..4) {
        0 => x,
        1 => push(Form::Binary(Binary::Multiply, x, x)),
        2 => {
            let sum = push(Form::Row(Fold::Sum, x));
            let distance = push(Form::Binary(Binary::Subtract, x, sum));
            push(Form::Binary(Binary::Multiply, distance, distance))
        }
        _ => {
            let largest = push(Form::Row(Fold::Max, x));
            let gap = push(Form::Binary(Binary::Subtract, x, largest));
            push(Form::Unary(Unary::Exp, gap))
        }
    };
    push(Form::Row(Fold::Sum, term));
}

fn assert_random_along_rows(case: &mut Case, shape: [usize; 2]) {
    let types = [case.pick(&[F32, F32, F64]), case.pick(&TYPES)];
    let values = case.pick(&[Values::Fractions, Values::Fractions, Values::Wild]);
    let (mut expr, mut inputs) = (Expr::default(), Vec::new());
    for position in 0..case.size(4) {
        let own = if position == 0 { shape.into() } else { case.part_of(&shape) };
        inputs.push(case.array(types[0], &own, values));
        expr.push(Form::Input(position), types[0]);
    }
    for _ in 0..case.size(6) {
        grow_along_rows(case, &mut expr, types[0]);
        let kinds = case.size(2);
        (0..case.rng.usize(..5)).for_each(|_| grow(case, &mut expr, &types[..kinds]));
    }
    expr.outputs.push(expr.terms.len() - 1);
    (1..case.size(4)).for_each(|_| expr.outputs.push(case.rng.usize(..expr.terms.len())));
    let rows = [0, case.rng.usize(..shape[0]), shape[0] - 1];
    assert_as_in_pieces(&case.note(expr), shape, &inputs, rows.into_iter());
}

#[test]
fn sums_along_rows_and_what_is_made_of_them() {
    check(1500, |case| {
        let cols = case.rng.usize(100..COMPILED);
        let rows = COMPILED.div_ceil(cols) + case.size(40);
        assert_random_along_rows(case, [rows, cols]);
    });
}

#[test]
fn long_series_of_small_tiles() {
    check(40, |case| {
        let cols = case.rng.usize(32..COMPILED);
        let rows = 150_000 / cols + case.size(40);
        assert_random_along_rows(case, [rows, cols]);
    });
}

#[test]
fn a_sum_of_negative_zeros_keeps_its_sign() {
    for (dtype, cols) in
        [F32, F64].into_iter().flat_map(|dtype| (128..170).map(move |cols| (dtype, cols)))
    {
        let mut expr = Expr::default();
        let zero = expr.push(Form::Input(0), dtype);
        let negated = expr.push(Form::Unary(Unary::Negate, zero), dtype);
        let sum = expr.push(Form::Row(Fold::Sum, negated), dtype);
        expr.outputs.push(sum);
        let zeros = Array::filled_by(&Spec::new(dtype, &[9, cols]).unwrap(), |bytes| {
            bytes.fill(0);
            Ok(())
        });
        let expected = Tensor::from_fn(dtype, &[9, cols], |_| Scalar::Real(-0.0));
        map(&expr, [9, cols], &[zeros.unwrap()])[0].assert_identical(&expected);
    }
}
