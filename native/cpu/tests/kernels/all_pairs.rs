//! Sums over each pair of a row of one operand and a row of the other.

use tenrec_core::DType::{self, *};
use tenrec_core::Scalar::Real;
use tenrec_core::expr::{Binary, Expr, Fold, Form, Unary};
use tenrec_core::{Array, Kernel, Spec};

use crate::cases::{Case, Values, check};
use crate::engine::launch;
use crate::numbers::binary;
use crate::tensor::Tensor;

/// `[batch, m, 1, k]` and `[batch, 1, n, k]`, in either order, and the shape of all their pairs.
fn points(case: &mut Case, dtype: DType, values: Values) -> ([Array; 2], [usize; 4]) {
    let (batch, k) = (case.pick(&[1, 1, 2]), case.pick(&[2, 3, 17, 128, 131, 300]));
    let mut sides = [case.rng.usize(2..if k < 20 { 140 } else { 12 }), case.rng.usize(30..150)];
    case.rng.shuffle(&mut sides);
    let [m, n] = case.note(sides);
    let mut pair =
        [[batch, m, 1, k], [batch, 1, n, k]].map(|shape| case.array(dtype, &shape, values));
    case.rng.shuffle(&mut pair);
    (pair, [batch, m, n, k])
}

/// Of the term that `last` makes of the two operands' `first`.
fn sums(args: &[Array; 2], shape: [usize; 4], first: Binary, last: Option<Form>) -> Tensor {
    let (dtype, mut expr) = (args[0].dtype().lane(), Expr::default());
    for (i, arg) in args.iter().enumerate() {
        expr.push(Form::Input(i), arg.dtype());
    }
    for form in [Form::Binary(first, 0, 1)].into_iter().chain(last) {
        expr.push(form, dtype);
    }
    expr.outputs.push(expr.terms.len() - 1);
    let kernel =
        Kernel::Reduce { expr, shape: shape[..].into(), fold: Fold::Sum, axes: [3][..].into() };
    launch(&kernel, args, &[Spec::new(dtype, &[&shape[..3], &[1]].concat()).unwrap()]).remove(0)
}

fn pairs(args: &[Array; 2], shape: [usize; 4]) -> [Tensor; 2] {
    args.each_ref().map(|arg| Tensor::of(&arg.broadcast_to(&shape).unwrap()))
}

#[test]
fn distances_between_whole_numbers_are_exact() {
    check(30, |case| {
        let (dtype, power) = (case.pick(&[F32, F64]), case.pick(&[1, 2]));
        let (args, shape) = points(case, dtype, Values::Whole(-8, 8));
        let last = if power == 1 {
            Form::Unary(Unary::Abs, 2)
        } else {
            Form::Binary(Binary::Multiply, 2, 2)
        };
        let [a, b] = pairs(&args, shape);
        let terms = Tensor::from_fn(dtype, &shape, |i| {
            Real((a.at(i).real() - b.at(i).real()).abs().powi(power))
        });
        sums(&args, shape, Binary::Subtract, Some(last)).assert_equal(&terms.fold(
            Fold::Sum,
            &[3],
            dtype,
        ));
    });
}

#[test]
fn products_of_integers_wrap() {
    check(30, |case| {
        let dtype = case.pick(&[S2, U4, S8, U8, S16, U16, S32, U32, S64, U64]);
        let (args, shape) = points(case, dtype, Values::Fractions);
        let ([a, b], dtype) = (pairs(&args, shape), dtype.lane());
        let terms = Tensor::from_fn(dtype, &shape, |i| binary(Binary::Multiply, a.at(i), b.at(i)));
        sums(&args, shape, Binary::Multiply, None).assert_equal(&terms.fold(
            Fold::Sum,
            &[3],
            dtype,
        ));
    });
}
