//! Convolutions with channels first and few filters, whose windows are multiplied where they lie.

use tenrec_core::DType::{self, F32, F64};
use tenrec_core::Scalar::Real;
use tenrec_core::expr::{Binary, Expr, Form};
use tenrec_core::{Array, Kernel, Spec};

use crate::cases::{Case, Values, check};
use crate::convolutions::{convolution, grouped};
use crate::engine::{launch, view};
use crate::tensor::{Tensor, each_index};

/// Images that are the first columns of wider ones, whose other pixels are NaN, and a kernel.
fn operands(case: &mut Case, dtype: DType, groups: usize) -> [Array; 2] {
    let (channels, field) = (case.size(6), [case.size(3), case.rng.usize(2..6)]);
    let ([height, width], spare, filters) = match case.rng.usize(..4) {
        0 => ([case.size(2), case.rng.usize(60..2300)], case.rng.usize(..3), case.size(14)),
        1 => ([case.rng.usize(3..20), case.rng.usize(50..64)], 280, 1),
        _ => ([0; 2].map(|_| case.rng.usize(7..50)), case.rng.usize(..3), case.size(14)),
    };
    let [height, width] = case.note([height + field[0] - 1, width + field[1] - 1]);
    let shape = [case.size(2), groups * channels, height, width + spare];
    let wide = Tensor::from_fn(dtype, &shape, |index| {
        if index[3] < width { case.value(dtype, Values::Whole(-3, 3)) } else { Real(f64::NAN) }
    });
    let stops = [isize::MAX, isize::MAX, isize::MAX, width as isize];
    let kernel = [groups * filters, channels, field[0], field[1]];
    [
        view(&wide.to_array(), |b, x| b.slice(x, &[0; 4], &stops, &[1; 4])),
        case.array(dtype, &kernel, Values::Whole(-3, 3)),
    ]
}

fn plain(operands: &[Array; 2], groups: usize) -> Tensor {
    let [x, kernel] = operands.each_ref().map(Tensor::of);
    let [height, width] = [2, 3].map(|axis| x.shape[axis] - kernel.shape[axis] + 1);
    Tensor::from_fn(operands[0].dtype(), &[x.shape[0], kernel.shape[0], height, width], |i| {
        let (first, mut sum) = (i[1] / (kernel.shape[0] / groups) * kernel.shape[1], 0.0);
        each_index(&kernel.shape[1..], |tap| {
            sum += x.at(&[i[0], first + tap[0], i[2] + tap[1], i[3] + tap[2]]).real()
                * kernel.at(&[i[1], tap[0], tap[1], tap[2]]).real();
        });
        Real(sum)
    })
}

#[test]
fn what_lies_between_lines_reaches_no_result() {
    check(80, |case| {
        let (dtype, groups) = (case.pick(&[F32, F32, F64]), case.size(2));
        let operands = operands(case, dtype, groups);
        let conv = grouped(1, groups, [[0, 1, 2, 3]; 3]);
        convolution(operands.each_ref(), &conv, dtype).assert_equal(&plain(&operands, groups));
    });
}

#[test]
fn long_sums_are_added_up_in_parts() {
    check(6, |case| {
        let (dtype, channels) = (case.pick(&[F32, F64]), case.rng.usize(129..400));
        let image = [1, channels, case.rng.usize(3..6), case.rng.usize(66..90)];
        let operands = [image, [case.size(8), channels, 3, 3]]
            .map(|shape| Tensor::of(&case.array(dtype, &shape, Values::Whole(-3, 3))).to_array());
        let conv = grouped(1, 1, [[0, 1, 2, 3]; 3]);
        convolution(operands.each_ref(), &conv, dtype).assert_equal(&plain(&operands, 1));
    });
}

#[test]
fn an_epilogue_meets_each_result_with_its_own_operand() {
    check(40, |case| {
        let operands = operands(case, F32, 1);
        let (sums, [x, kernel]) = (plain(&operands, 1), operands);
        let (shape, taps) = (&sums.shape, &kernel.shape()[1..]);
        let strides = [0, 1, 2, 3, 2, 3].map(|axis| x.layout().strides[axis]);
        // SAFETY: every window lies inside its image.
        let windows = unsafe { x.strided(&[&shape[..1], taps, &shape[2..]].concat(), &strides) };
        let kernel = kernel.broadcast_to(&[&shape[..1], kernel.shape()].concat()).unwrap();
        let residual = Tensor::from_fn(F32, shape, |_| case.value(F32, Values::Whole(-9, 9)));
        let mut expr = Expr::default();
        let [a, b] = [0, 1].map(|input| expr.push(Form::Input(input), F32));
        let total = expr.push(Form::Binary(Binary::Add, a, b), F32);
        expr.outputs.push(total);

        let dot = Kernel::Dot { batch: 1, contracted: 3, epilogue: Some(expr) };
        let args = [kernel, windows, residual.to_array()];
        launch(&dot, &args, &[Spec::new(F32, shape).unwrap()])[0].assert_equal(&Tensor::from_fn(
            F32,
            shape,
            |i| Real(sums.at(i).real() + residual.at(i).real()),
        ));
    });
}
