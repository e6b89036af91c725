//! Casts, and the elementwise ops whose results are exact.

use tenrec_core::Scalar::{self, Complex, Integer, Real};
use tenrec_core::expr::{Binary, Compare, Unary};
use tenrec_core::{Array, DType, ErrorKind, Kind};

use crate::cases::{Case, Values, check};
use crate::engine::{run, try_run};
use crate::numbers::{binary, cast, compare, complex, integer};
use crate::tensor::Tensor;

#[test]
fn every_type_casts_to_every_other() {
    check(2, |case| {
        for &from in DType::ALL {
            let x = case.array(from, &[1500], Values::Wild);
            for &to in DType::ALL {
                case.note(to);
                run([&x], |b, [x]| b.cast(x, to)).assert_identical(&Tensor::of(&x).cast(to));
            }
        }
    });
}

#[test]
fn words_near_every_tie_are_narrowed_with_one_rounding() {
    let near_ties: Vec<i128> = (0..24)
        .flat_map(|shift| [257, 259, 2049, 2051].map(|odd| odd << shift))
        .flat_map(|tie| [-256, -255, -1, 0, 1, 255, 256].map(|away| tie + away))
        .flat_map(|n| [n, -n])
        .collect();
    for from in [DType::S32, DType::U32] {
        let x = Tensor::from_fn(from, &[near_ties.len()], |i| Integer(near_ties[i[0]]));
        for to in [DType::BF16, DType::F16] {
            run([&x.to_array()], |b, [x]| b.cast(x, to)).assert_identical(&x.cast(to));
        }
    }
}

#[test]
fn casts_read_any_layout() {
    check(400, |case| {
        let (from, to, shape) =
            (case.dtype(|_| true), case.dtype(|_| true), case.maybe_empty_shape(0));
        let x = case.array(from, &shape, Values::Wild);
        run([&x], |b, [x]| b.cast(x, to)).assert_identical(&Tensor::of(&x).cast(to));
    });
}

fn unary(op: Unary, value: Scalar, dtype: DType) -> Scalar {
    use Unary::*;
    let z = complex(value);
    match (op, value) {
        (IsNan, _) => Integer(z.is_nan().into()),
        (IsInfinity, _) => Integer((z.re.is_infinite() || z.im.is_infinite()).into()),
        (Imag, _) => Real(z.im),
        (Conjugate, _) => Complex(z.re, -z.im),
        (_, Complex(..)) => Complex(-z.re, -z.im),
        (_, Integer(n)) => {
            let bits = n & ((1 << dtype.bits()) - 1);
            Integer(match op {
                Negate => -n,
                Abs => n.abs(),
                Sign => n.signum(),
                BitwiseNot => !n,
                PopulationCount => bits.count_ones().into(),
                _ => i128::from(bits.leading_zeros()) - (128 - dtype.bits() as i128),
            })
        }
        (_, Real(x)) => Real(match op {
            Negate => -x,
            Abs => x.abs(),
            Sign if x == 0.0 => x,
            Sign => x.signum(),
            Floor => x.floor(),
            Ceil => x.ceil(),
            Round => x.round(),
            _ => x.sqrt(),
        }),
    }
}

#[test]
fn exact_unary_ops_are_exact() {
    use Unary::*;
    let ops = [
        Negate,
        Abs,
        Sign,
        Floor,
        Ceil,
        Round,
        Sqrt,
        BitwiseNot,
        PopulationCount,
        CountLeadingZeros,
        Conjugate,
        Imag,
        IsNan,
        IsInfinity,
    ];
    check(2, |case| {
        for (op, &dtype) in
            ops.into_iter().flat_map(|op| DType::ALL.iter().map(move |dtype| (op, dtype)))
        {
            if !op.accepts(dtype.kind()) || dtype.is_complex() && matches!(op, Abs | Sqrt) {
                continue;
            }
            let (x, out) = (case.array(dtype, &[700], Values::Wild), case.note(op).result(dtype));
            let values = Tensor::of(&x);
            let expected =
                Tensor::from_fn(out, &[700], |i| cast(unary(op, values.at(i), dtype), out.lane()));
            let result = run([&x], |b, [x]| b.unary(op, x, out));
            if op == Sign {
                result.assert_equal(&expected)
            } else {
                result.assert_identical(&expected)
            }
        }
    });
}

#[test]
fn signs_and_complements_of_narrow_types_are_exact_in_any_layout() {
    use DType::*;
    check(200, |case| {
        let dtype = case.pick(&[U8, S8, U16, S16, F16, BF16]);
        let ops = [Unary::Negate, Unary::Abs, Unary::BitwiseNot];
        let op = case.pick(&ops[..if dtype.kind() == Kind::Float { 2 } else { 3 }]);
        let shape = case.shape(1);
        let x = case.array(dtype, &shape, Values::Wild);
        let values = Tensor::of(&x);
        let expected = Tensor::from_fn(dtype, &shape, |i| unary(op, values.at(i), dtype));
        run([&x], |b, [x]| b.unary(op, x, dtype)).assert_identical(&expected);
    });
}

#[test]
fn integer_division_is_exact_on_both_sides_of_what_floats_hold() {
    check(400, |case| {
        let dtype = case.pick(&[DType::S32, DType::U32, DType::S64, DType::U64]);
        let bits = case.pick(&[31, 32, 49, 50, 51, 52, 53, 54, 63, 64]).min(dtype.bits() as u32);
        let is_signed = dtype.kind() == Kind::Signed;
        let most = (1i128 << bits.min(dtype.bits() as u32 - u32::from(is_signed))) - 1;
        // A dividend just short of a multiple is the likeliest to be rounded up.
        let pairs: Vec<[i128; 2]> = (0..70)
            .map(|_| {
                let divisor = case.rng.i128(1..=most) >> case.rng.u32(..bits) | 1;
                let dividend = most / divisor * divisor - case.rng.i128(0..2);
                [dividend, divisor].map(|n| if is_signed && case.rng.bool() { -n } else { n })
            })
            .collect();
        let each = |of: &dyn Fn([i128; 2]) -> i128| {
            Tensor::from_fn(dtype, &[70], |i| Integer(of(pairs[i[0]])))
        };
        let [a, b] = [0, 1].map(|side| each(&|pair| pair[side]).to_array());
        let divide = |op| run([&a, &b], |builder, [a, b]| builder.binary(op, a, b, dtype));
        divide(Binary::Quotient).assert_identical(&each(&|[a, b]| a / b));
        divide(Binary::Remainder).assert_identical(&each(&|[a, b]| a % b));
    });
}

#[test]
fn every_narrow_integer_is_divided_and_shifted_exactly() {
    use Binary::*;
    check(200, |case| {
        let dtype = case.dtype(DType::is_narrow_integer);
        let (low, high) = crate::numbers::integer_range(dtype);
        let op = case.pick(&[Quotient, Remainder, LeftShift, RightShift]);
        let any = case.rng.i128(low..=high) >> case.rng.u32(..dtype.bits() as u32);
        let right = match op {
            Quotient | Remainder => Some(case.pick(&[any, any, low, high, low.max(-1)]))
                .filter(|&n| n != 0)
                .unwrap_or(1),
            _ => any.clamp(0, high),
        };
        let shape = [(high - low + 1) as usize];
        let left = Tensor::from_fn(dtype, &shape, |i| Integer(low + i[0] as i128));
        let rights = Tensor::from_fn(dtype, &shape[..case.rng.usize(..2)], |_| Integer(right));
        run([&left.to_array(), &rights.to_array()], |b, [x, y]| b.binary(op, x, y, dtype))
            .assert_identical(&Tensor::from_fn(dtype, &shape, |i| {
                binary(op, left.at(i), Integer(right))
            }));
    });
}

fn operand_shapes(case: &mut Case) -> (Vec<usize>, [Vec<usize>; 2]) {
    let shape = case.maybe_empty_shape(0);
    let mut shapes = [shape.clone(), case.part_of(&shape)];
    case.rng.shuffle(&mut shapes);
    (shape, shapes)
}

#[test]
fn exact_binary_ops_are_exact() {
    use Binary::*;
    check(1200, |case| {
        case.budget /= 2;
        let op = case.pick(Binary::ALL);
        let op = if op == Atan2 { Add } else { op };
        let dtype = case.dtype(|dtype| {
            op.accepts(dtype.kind())
                && (op != Pow || dtype.is_integer())
                && (op != Divide || !dtype.is_complex())
        });
        let (values, (shape, [left, right])) = (
            if dtype.is_complex() { Values::Whole(-99, 99) } else { Values::Wild },
            operand_shapes(case),
        );
        let x = case.array(dtype, &left, values);
        let y = case.array_of(dtype, &right, &mut |case| match (op, case.value(dtype, values)) {
            (Quotient | Remainder, Integer(0)) => Integer(1),
            (Pow | LeftShift | RightShift, Integer(n)) if n < 0 || case.rng.bool() => {
                Integer(n & 63 & crate::numbers::integer_range(dtype).1)
            }
            (_, value) => value,
        });
        let (a, b) = (Tensor::of(&x), Tensor::of(&y));
        let expected =
            Tensor::from_fn(dtype, &shape, |i| cast(binary(op, a.at(i), b.at(i)), dtype.lane()));
        let result = run([&x, &y], |b, [x, y]| b.binary(op, x, y, dtype));
        if matches!(op, Min | Max) {
            result.assert_equal(&expected)
        } else {
            result.assert_identical(&expected)
        }
    });
}

#[test]
fn comparisons_are_of_exact_values_whatever_the_types() {
    check(800, |case| {
        case.budget /= 4;
        let (op, (shape, [left, right])) = (case.pick(Compare::ALL), operand_shapes(case));
        let first = case
            .dtype(|dtype| !dtype.is_complex() || matches!(op, Compare::Equal | Compare::NotEqual));
        let second = if first.is_complex() || case.rng.bool() {
            first
        } else {
            case.dtype(|dtype| !dtype.is_complex())
        };
        // Both draw on a few numbers, so that many pairs are equal or nearly so.
        let pool = [first, first, second, second].map(|dtype| case.value(dtype, Values::Wild));
        let [x, y] = [(first, left), (second, right)].map(|(dtype, shape)| {
            case.array_of(dtype, &shape, &mut |case| cast(pool[case.rng.usize(..4)], dtype))
        });
        let (a, b) = (Tensor::of(&x), Tensor::of(&y));
        let expected =
            Tensor::from_fn(DType::U8, &shape, |i| Integer(compare(op, a.at(i), b.at(i)).into()));
        run([&x, &y], |b, [x, y]| b.compare(op, x, y)).assert_identical(&expected);
    });
}

#[test]
fn one_bad_integer_operand_raises() {
    use Binary::*;
    check(150, |case| {
        let (op, shape) =
            (case.pick(&[Quotient, Remainder, Divide, Pow, LeftShift, RightShift]), case.shape(0));
        let divides = matches!(op, Quotient | Remainder | Divide);
        let dtype =
            case.dtype(|dtype| dtype.kind() == Kind::Signed || divides && dtype.is_integer());
        let mut right = Tensor::from_fn(dtype, &shape, |_| Integer(1));
        let place = case.rng.usize(..right.values.len());
        right.values[place] = Integer(if divides { 0 } else { -2 });
        let (x, out) = (
            case.array(dtype, &shape, Values::Wild),
            if op == Divide { DType::F32 } else { dtype },
        );
        let error =
            try_run([&x, &right.to_array()], |b, [x, y]| b.binary(op, x, y, out)).unwrap_err();
        let kind = if matches!(op, LeftShift | RightShift) {
            ErrorKind::Argument
        } else {
            ErrorKind::Arithmetic
        };
        assert_eq!((error.kind, error.op), (kind, Some(op.name())));
        assert_eq!(error.message, op.fault(integer(right.values[place]) as i64).message);
    });
}

#[test]
fn narrow_integers_meet_numbers_in_and_out_of_their_range() {
    use Binary::*;
    check(300, |case| {
        let (dtype, shape) =
            (case.pick(&[DType::U8, DType::S8, DType::U16, DType::S16]), case.shape(1));
        let (low, high) = crate::numbers::integer_range(dtype);
        let number = Integer(case.pick(&[low - 1, low, -1, 0, 3, high, high + 1]));
        let (x, y) =
            (case.array(dtype, &shape, Values::Wild), Array::scalar(number, DType::S32).unwrap());
        let (values, test) = (Tensor::of(&x), case.pick(Compare::ALL));
        run([&y, &x], |b, [y, x]| b.compare(test, y, x)).assert_identical(&Tensor::from_fn(
            DType::U8,
            &shape,
            |i| Integer(compare(test, number, values.at(i)).into()),
        ));
        let op = case.pick(&[Add, Subtract, Multiply, Min, Max, BitwiseXor]);
        run([&x, &y], |b, [x, y]| b.binary(op, x, y, dtype)).assert_identical(&Tensor::from_fn(
            dtype,
            &shape,
            |i| binary(op, values.at(i), number),
        ));
    });
}
