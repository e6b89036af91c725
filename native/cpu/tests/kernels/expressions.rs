//! Long expressions, as fusion makes them: several inputs and outputs, shared terms and row folds.

use tenrec_core::Scalar::Integer;
use tenrec_core::expr::{Binary, Compare, Expr, Fold, Form, TermId, Unary};
use tenrec_core::{Array, DType, Kernel, Spec};

use crate::cases::{Case, Values, check};
use crate::engine::launch;
use crate::numbers::{binary, compare, is_true};
use crate::reductions::some_axes;
use crate::tensor::Tensor;

/// Whole numbers up to this are exact in every lane.
const EXACT: f64 = (1 << 24) as f64;
const STORED: [DType; 9] = {
    use DType::*;
    [F32, F32, F32, F64, S32, S64, F16, BF16, S8]
};

/// An expression on whole numbers that stay exact, with a bound on the magnitude of each term.
#[derive(Default)]
pub struct Formula {
    pub expr: Expr,
    pub inputs: Vec<Array>,
    bounds: Vec<f64>,
}

impl Formula {
    pub fn push(&mut self, form: Form, dtype: DType, bound: f64) -> TermId {
        self.bounds.push(bound);
        self.expr.push(form, dtype)
    }

    pub fn add_input(&mut self, case: &mut Case, shape: &[usize]) {
        let (dtype, shape) = (case.pick(&STORED), case.part_of(shape));
        let position =
            self.expr.terms.iter().filter(|term| matches!(term.form, Form::Input(_))).count();
        self.inputs.push(case.array(dtype, &shape, Values::Whole(-9, 9)));
        self.push(Form::Input(position), dtype, 9.0);
    }

    /// Mostly a recent term, so that most terms are used.
    fn operand(&mut self, case: &mut Case, lane: DType) -> TermId {
        let term = self.bounds.len() - case.size(self.bounds.len());
        if self.expr.dtype(term).lane() == lane {
            term
        } else {
            self.push(Form::Cast(term), lane, self.bounds[term])
        }
    }

    /// Adds terms, with folds along rows of `row` elements if that is given. Returns the last.
    pub fn grow(&mut self, case: &mut Case, row: Option<usize>) -> TermId {
        for _ in 0..case.size(14) {
            let last = self.expr.dtype(self.bounds.len() - 1).lane();
            let lane = if case.one_in(6) { STORED[case.rng.usize(..6)] } else { last };
            let [a, b] = [0, 1].map(|_| self.operand(case, lane));
            let (left, right) = (self.bounds[a], self.bounds[b]);
            let (form, dtype, bound) = match (case.rng.u8(..13), row) {
                (0, _) => (Form::Literal(case.rng.i64(-3..4)), lane, 3.0),
                (1, _) => (Form::Unary(case.pick(&[Unary::Negate, Unary::Abs]), a), lane, left),
                (2, _) => (Form::Compare(case.pick(Compare::ALL), a, b), DType::U8, 1.0),
                (3, _) => {
                    (Form::Select(self.operand(case, DType::S32), a, b), lane, left.max(right))
                }
                (4, _) => (
                    Form::Binary(case.pick(&[Binary::Min, Binary::Max]), a, b),
                    lane,
                    left.max(right),
                ),
                (5, _) if left < 60_000.0 => {
                    (Form::Cast(a), case.pick(&STORED), (left * 1.01).max(128.0))
                }
                (6 | 7, _) => (Form::Binary(Binary::Multiply, a, b), lane, left * right),
                (8, Some(_)) => (Form::Row(case.pick(&[Fold::Min, Fold::Max]), a), lane, left),
                (9 | 10, Some(row)) => (Form::Row(Fold::Sum, a), lane, left * row as f64),
                _ => (
                    Form::Binary(case.pick(&[Binary::Add, Binary::Subtract]), a, b),
                    lane,
                    left + right,
                ),
            };
            if bound <= EXACT {
                self.push(form, dtype, bound);
            }
        }
        self.bounds.len() - 1
    }
}

/// Each term's values. Those that are constant along rows have a last axis of one.
pub fn evaluate(expr: &Expr, inputs: &[Tensor], shape: &[usize]) -> Vec<Tensor> {
    let mut terms: Vec<Tensor> = Vec::new();
    for term in &expr.terms {
        let mut own = shape.to_vec();
        let varies = |operand: &TermId| terms[*operand].shape.last() != Some(&1);
        if let Some(last) = own.last_mut().filter(|_| !matches!(term.form, Form::Input(_))) {
            *last = if term.form.operands().iter().any(varies) { *last } else { 1 };
        }
        terms.push(match term.form {
            Form::Row(fold, a) => Tensor::from_fn(term.dtype, shape, |i| terms[a].at(i)).fold(
                fold,
                &[shape.len() - 1],
                term.dtype,
            ),
            form => Tensor::from_fn(term.dtype, &own, |i| match form {
                Form::Input(position) => inputs[position].at(i),
                Form::Literal(n) => Integer(n.into()),
                Form::Cast(a) => terms[a].at(i),
                Form::Unary(Unary::Abs, a) => Integer(terms[a].at(i).real().abs() as i128),
                Form::Unary(_, a) => Integer(-terms[a].at(i).real() as i128),
                Form::Binary(op, a, b) => binary(op, terms[a].at(i), terms[b].at(i)),
                Form::Compare(op, a, b) => {
                    Integer(compare(op, terms[a].at(i), terms[b].at(i)).into())
                }
                Form::Select(mask, a, b) => {
                    terms[if is_true(terms[mask].at(i)) { a } else { b }].at(i)
                }
                Form::Row(..) => unreachable!(),
            }),
        });
    }
    terms
}

fn formula(case: &mut Case, shape: &[usize], row: Option<usize>) -> (Formula, Vec<Tensor>) {
    let mut formula = Formula::default();
    (0..case.size(5)).for_each(|_| formula.add_input(case, shape));
    let last = formula.grow(case, row);
    formula.expr.outputs.push(last);
    let terms =
        evaluate(&formula.expr, &formula.inputs.iter().map(Tensor::of).collect::<Vec<_>>(), shape);
    (formula, terms)
}

fn assert_map(case: &mut Case, shape: &[usize], row: Option<usize>) {
    let (Formula { mut expr, inputs, .. }, terms) = formula(case, shape, row);
    expr.outputs.extend((0..case.rng.usize(..3)).map(|_| case.rng.usize(..terms.len())));
    let expected: Vec<_> = (expr.outputs.iter().map(|&output| &terms[output]))
        .map(|term| {
            Tensor::from_fn(
                term.dtype,
                if expr.has_rows() && case.rng.bool() { &term.shape } else { shape },
                |i| term.at(i),
            )
        })
        .collect();
    let specs: Vec<_> =
        case.note(expected.iter().map(|out| Spec::new(out.dtype, &out.shape).unwrap()).collect());
    let results = launch(&case.note(Kernel::Map { expr, shape: shape.into() }), &inputs, &specs);
    results.iter().zip(&expected).for_each(|(result, expected)| result.assert_equal(expected));
}

#[test]
fn maps_write_several_outputs() {
    check(400, |case| {
        case.budget /= 4;
        let shape = case.shape(0);
        assert_map(case, &shape, None);
    });
}

#[test]
fn maps_fold_along_rows() {
    check(600, |case| {
        case.budget /= 4;
        let shape = case.shape(1);
        assert_map(case, &shape, shape.last().copied());
    });
}

#[test]
fn reductions_fold_an_expression() {
    check(400, |case| {
        case.budget /= 4;
        let shape = case.shape(1);
        let (Formula { expr, inputs, bounds }, terms) = formula(case, &shape, None);
        let (mut axes, last) = (some_axes(case, shape.len()), &terms[expr.outputs[0]]);
        axes.sort_unstable();
        let sum_is_exact = bounds[expr.outputs[0]]
            * axes.iter().map(|&axis| shape[axis] as f64).product::<f64>()
            <= EXACT;
        let (fold, lane) = (
            if sum_is_exact { case.pick(&[Fold::Sum, Fold::Sum, Fold::Min]) } else { Fold::Max },
            last.dtype.lane(),
        );
        let expected = Tensor::from_fn(lane, &shape, |i| last.at(i)).fold(fold, &axes, lane);
        let kernel =
            case.note(Kernel::Reduce { expr, shape: shape.into(), fold, axes: axes.into() });
        launch(&kernel, &inputs, &[Spec::new(lane, &expected.shape).unwrap()])[0]
            .assert_equal(&expected);
    });
}
