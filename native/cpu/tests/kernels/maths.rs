//! Functions whose results are rounded: how closely, and what they do at special values.

use num_complex::Complex64;
use tenrec_core::DType::{self, C64, C128, F32, F64};
use tenrec_core::Scalar::{Complex, Real};
use tenrec_core::expr::{Binary, Unary};

use crate::cases::{Case, Values, check};
use crate::engine::run;
use crate::numbers::{binary, cast, complex, float_format, ulp};
use crate::tensor::Tensor;

type Function<T> = fn(T) -> T;

const FUNCTIONS: [(Unary, Function<f64>); 24] = [
    (Unary::Rsqrt, |x| x.sqrt().recip()),
    (Unary::Cbrt, libm::cbrt),
    (Unary::Exp, f64::exp),
    (Unary::Expm1, f64::exp_m1),
    (
        Unary::Sigmoid,
        |x| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) },
    ),
    (Unary::Log, f64::ln),
    (Unary::Log1p, f64::ln_1p),
    (Unary::Log2, f64::log2),
    (Unary::Log10, f64::log10),
    (Unary::Sin, f64::sin),
    (Unary::Cos, f64::cos),
    (Unary::Tan, f64::tan),
    (Unary::Asin, f64::asin),
    (Unary::Acos, f64::acos),
    (Unary::Atan, f64::atan),
    (Unary::Sinh, f64::sinh),
    (Unary::Cosh, f64::cosh),
    (Unary::Tanh, f64::tanh),
    (Unary::Asinh, libm::asinh),
    (Unary::Acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    (Unary::Atanh, libm::atanh),
    (Unary::Erf, libm::erf),
    (Unary::Erfc, libm::erfc),
    (Unary::ErfInv, inverse_erf),
];

/// By bisection of the bits, which order as positive numbers do.
fn inverse_erf(y: f64) -> f64 {
    if y == 0.0 || y.is_nan() || y.abs() >= 1.0 {
        return if y == 0.0 {
            y
        } else if y.abs() == 1.0 {
            y * f64::INFINITY
        } else {
            f64::NAN
        };
    }
    let is_below =
        |x| if y.abs() < 0.5 { libm::erf(x) <= y.abs() } else { libm::erfc(x) >= 1.0 - y.abs() };
    let bits = (0..63).rev().fold(0, |bits, bit| {
        if is_below(f64::from_bits(bits | 1 << bit)) { bits | 1 << bit } else { bits }
    });
    f64::from_bits(bits).copysign(y)
}

fn specials(dtype: DType) -> Vec<f64> {
    let (_, lowest, largest) = float_format(dtype);
    let magnitudes = [
        0.0,
        ulp(0.0, dtype),
        libm::ldexp(1.0, lowest),
        0.5,
        1.0,
        2.0,
        3.0,
        largest,
        f64::INFINITY,
        f64::NAN,
    ];
    magnitudes.into_iter().flat_map(|x| [x, -x]).collect()
}

/// Every exponent, the ranges where functions change most, and the neighbours of 1, of the
/// multiples of π/2 and of the points where `exp` overflows and underflows.
fn argument(case: &mut Case, dtype: DType) -> f64 {
    let (rng, largest) = (&mut case.rng, float_format(dtype).2);
    let magnitude = match rng.u8(..8) {
        0 if dtype == F64 => f64::from_bits(rng.u64(..)),
        0 | 1 => f32::from_bits(rng.u32(..)).into(),
        2 => rng.f64(),
        3 => 12.0 * rng.f64(),
        4 => libm::ldexp(rng.f64(), rng.i32(-12..24)),
        5 => 1.0 + libm::ldexp(rng.f64() - 0.5, rng.i32(-26..0)),
        6 => f64::from(rng.u32(..) >> rng.u32(8..32)) * std::f64::consts::FRAC_PI_2,
        _ => largest.ln() * (0.9 + 0.3 * rng.f64()),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

/// Zeros, infinities and NaN must be exact. `describe` names the arguments at a position.
fn assert_ulps(ours: &Tensor, exact: &[f64], limit: f64, describe: impl Fn(usize) -> String) {
    for (i, (ours, &exact, dtype)) in
        ours.values.iter().zip(exact).map(|(a, b)| (a.real(), b, ours.dtype)).enumerate()
    {
        let rounded = cast(Real(exact), dtype).real();
        let right = match exact {
            _ if exact.is_nan() => ours.is_nan(),
            _ if ours.to_bits() == rounded.to_bits() => true,
            _ => {
                exact != 0.0
                    && exact.is_finite()
                    && (ours - exact).abs() <= limit * ulp(exact, dtype)
            }
        };
        assert!(right, "{} in {dtype} is {ours:e}, not {exact:e}", describe(i));
    }
}

#[test]
fn real_functions_are_within_four_ulp() {
    check(1, |case| {
        // The f64 references are rounded too.
        for (dtype, count, limit) in [
            (F32, 100_000, 4.0),
            (F64, 20_000, 8.0),
            (DType::F16, 2000, 1.0),
            (DType::BF16, 2000, 1.0),
        ] {
            let mut specials = specials(dtype).into_iter();
            let x = Tensor::from_fn(dtype, &[count], |_| {
                Real(specials.next().unwrap_or_else(|| argument(case, dtype)))
            });
            let array = x.to_array();
            for (op, function) in FUNCTIONS {
                let exact: Vec<_> = x.values.iter().map(|x| function(x.real())).collect();
                let describe = |i: usize| format!("{}({:e})", op.name(), x.values[i].real());
                assert_ulps(
                    &run([&array], |b, [x]| b.unary(op, x, dtype)),
                    &exact,
                    limit,
                    describe,
                );
            }
        }
    });
}

#[test]
fn pow_and_atan2_are_within_four_ulp() {
    check(1, |case| {
        for (dtype, op) in
            [F32, F64].into_iter().flat_map(|dtype| [(dtype, Binary::Pow), (dtype, Binary::Atan2)])
        {
            let specials = specials(dtype);
            let [x, y] = [1, specials.len()].map(|period| {
                Tensor::from_fn(dtype, &[40_000], |i| match i[0] {
                    i if i < specials.len().pow(2) => Real(specials[i / period % specials.len()]),
                    i if i % 5 == 0 => Real(argument(case, dtype).round()),
                    _ => Real(argument(case, dtype)),
                })
            });
            let exact: Vec<_> =
                x.values.iter().zip(&y.values).map(|(&x, &y)| binary(op, x, y).real()).collect();
            let ours = run([&x.to_array(), &y.to_array()], |b, [x, y]| b.binary(op, x, y, dtype));
            assert_ulps(&ours, &exact, 4.0, |i| {
                format!("{}({:?}, {:?})", op.name(), x.values[i], y.values[i])
            });
        }
    });
}

#[test]
fn powers_of_f64_are_within_one_ulp_however_large() {
    check(20, |case| {
        let spread = case.pick(&[1e-9, 1e-3, 0.35, 1.0, 30.0, 700.0]);
        let mut around = |spread: f64| (2.0 * case.rng.f64() - 1.0) * spread;
        let x = Tensor::from_fn(F64, &[5000], |_| Real(around(spread).exp()));
        let y = Tensor::from_fn(F64, &[5000], |i| Real(around(750.0) / x.at(i).real().ln()));
        let powers =
            run([&x.to_array(), &y.to_array()], |b, [x, y]| b.binary(Binary::Pow, x, y, F64));
        for i in 0..5000 {
            let [x, y, power] = [&x, &y, &powers].map(|numbers| numbers.at(&[i]).real());
            assert!(
                power.to_bits().abs_diff(x.powf(y).to_bits()) <= 1,
                "{x} to the {y} is not {power}"
            );
        }
    });
}

#[test]
fn powers_of_ten_are_the_numbers_that_people_write() {
    // The next, 1e23, is a tie.
    let exponents = Tensor::from_fn(F64, &[63], |i| Real(i[0] as f64 - 40.0));
    let ten = Tensor::from_fn(F64, &[], |_| Real(10.0)).to_array();
    let written = |i: &[usize]| Real(format!("1e{}", exponents.at(i).real()).parse().unwrap());
    run([&ten, &exponents.to_array()], |b, [x, y]| b.binary(Binary::Pow, x, y, F64))
        .assert_identical(&Tensor::from_fn(F64, &[63], written));
}

#[test]
fn whole_powers_that_an_f64_holds_are_exact() {
    let shape = [601, 54];
    let x = Tensor::from_fn(F64, &shape, |i| Real(i[0] as f64 - 300.0));
    let y = Tensor::from_fn(F64, &shape, |i| {
        Real((i[1] as f64).min((52.0 / x.at(i).real().abs().max(2.0).log2()).floor()))
    });
    let expected =
        Tensor::from_fn(F64, &shape, |i| Real(x.at(i).real().powi(y.at(i).real() as i32)));
    run([&x.to_array(), &y.to_array()], |b, [x, y]| b.binary(Binary::Pow, x, y, F64))
        .assert_identical(&expected);
}

#[test]
fn exact_powers_are_exact() {
    for dtype in [F32, F64] {
        for (op, base) in [(Unary::Log2, 2f64), (Unary::Log10, 10.0)] {
            let powers = Tensor::from_fn(dtype, &[11], |i| Real(base.powi(i[0] as i32))).to_array();
            run([&powers], |b, [x]| b.unary(op, x, dtype)).assert_identical(&Tensor::from_fn(
                dtype,
                &[11],
                |i| Real(i[0] as f64),
            ));
        }
        let zero = Tensor::from_fn(dtype, &[], |_| Real(0.0)).to_array();
        for (op, value) in [
            (Unary::Exp, 1.0),
            (Unary::Cos, 1.0),
            (Unary::Cosh, 1.0),
            (Unary::Erfc, 1.0),
            (Unary::Sigmoid, 0.5),
        ] {
            assert_eq!(
                run([&zero], |b, [x]| b.unary(op, x, dtype)).values,
                [Real(value)],
                "{op:?}"
            );
        }
    }
}

#[test]
fn cubes_have_exact_roots_at_any_scale() {
    for (dtype, most, scales) in [(F32, 255, [-49, -20, 0, 34]), (F64, 20_000, [-358, -20, 0, 326])]
    {
        let shape = [scales.len(), 2 * most + 1];
        let root = |i: &[usize]| (i[1] as f64 - most as f64) * 2f64.powi(scales[i[0]]);
        let cubes = Tensor::from_fn(dtype, &shape, |i| Real(root(i).powi(3))).to_array();
        run([&cubes], |b, [x]| b.unary(Unary::Cbrt, x, dtype)).assert_identical(&Tensor::from_fn(
            dtype,
            &shape,
            |i| Real(root(i)),
        ));
    }
}

#[test]
fn magnitudes_are_within_one_ulp_of_hypot_over_the_whole_range() {
    check(1, |case| {
        for (dtype, part) in [(C64, F32), (C128, F64)] {
            let specials = specials(part);
            let z = Tensor::from_fn(dtype, &[20_000], |i| match i[0] {
                i if i < specials.len().pow(2) => {
                    Complex(specials[i / specials.len()], specials[i % specials.len()])
                }
                _ => {
                    let re = argument(case, part);
                    Complex(re, re * 3.0 * case.rng.f64())
                }
            });
            let exact: Vec<_> = z.values.iter().map(|&z| complex(z).norm()).collect();
            let ours = run([&z.to_array()], |b, [z]| b.unary(Unary::Abs, z, part));
            assert_ulps(&ours, &exact, 1.0, |i| format!("abs({:?})", z.values[i]));
        }
    });
}

#[test]
fn whole_powers_of_f32_are_exact_with_an_exponent_for_each_row() {
    let x = Tensor::from_fn(F32, &[333], |i| Real(i[0] as f64 - 166.0));
    let y = Tensor::from_fn(F32, &[4, 1], |i| Real(i[0] as f64));
    let power = |i: &[usize]| Real(x.at(&i[1..]).real().powi(i[0] as i32));
    run([&x.to_array(), &y.to_array()], |b, [x, y]| b.binary(Binary::Pow, x, y, F32))
        .assert_identical(&Tensor::from_fn(F32, &[4, 333], power));
}

#[test]
fn complex_functions_take_their_principal_values() {
    let functions: [(Unary, Function<Complex64>); 23] = [
        (Unary::Abs, |z| z.norm().into()),
        (Unary::Sqrt, |z| z.sqrt()),
        (Unary::Rsqrt, |z| z.sqrt().inv()),
        (Unary::Cbrt, |z| z.cbrt()),
        (Unary::Exp, |z| z.exp()),
        (Unary::Expm1, |z| z.exp() - 1.0),
        (Unary::Sigmoid, |z| (1.0 + (-z).exp()).inv()),
        (Unary::Log, |z| z.ln()),
        (Unary::Log1p, |z| (1.0 + z).ln()),
        (Unary::Log2, |z| z.log2()),
        (Unary::Log10, |z| z.log10()),
        (Unary::Sin, |z| z.sin()),
        (Unary::Cos, |z| z.cos()),
        (Unary::Tan, |z| z.tan()),
        (Unary::Asin, |z| z.asin()),
        (Unary::Acos, |z| z.acos()),
        (Unary::Atan, |z| z.atan()),
        (Unary::Sinh, |z| z.sinh()),
        (Unary::Cosh, |z| z.cosh()),
        (Unary::Tanh, |z| z.tanh()),
        (Unary::Asinh, |z| z.asinh()),
        (Unary::Acosh, |z| z.acosh()),
        (Unary::Atanh, |z| z.atanh()),
    ];
    check(2, |case| {
        for dtype in [C64, C128] {
            let [x, y] = [0, 1].map(|_| case.array(dtype, &[300], Values::Fractions));
            let (a, b) = (Tensor::of(&x), Tensor::of(&y));
            let is_close = |ours: f64, exact: f64| {
                (ours - exact).abs() <= 500.0 * ulp(exact.abs().max(1.0), dtype)
            };
            for (op, function) in functions {
                let out = case.note(op).result(dtype);
                let expected = Tensor::from_fn(out, &[300], |i| {
                    let z = function(complex(a.at(i)));
                    Complex(z.re, z.im)
                });
                run([&x], |b, [x]| b.unary(op, x, out)).assert_parts(&expected, is_close);
            }
            for op in [Binary::Divide, Binary::Pow] {
                let expected = Tensor::from_fn(dtype, &[300], |i| binary(op, a.at(i), b.at(i)));
                run([&x, &y], |b, [x, y]| b.binary(case.note(op), x, y, dtype))
                    .assert_parts(&expected, is_close);
            }
        }
    });
}

#[test]
fn the_angle_of_a_complex_half_turn_has_the_sign_of_y() {
    let x =
        Tensor::from_fn(C128, &[200], |i| Complex(-0.3 - i[0] as f64, 7.1 - 0.13 * i[0] as f64));
    for zero in [0.0, -0.0] {
        let y = Tensor::from_fn(C128, &[], |_| Complex(zero, 0.0));
        let angles =
            run([&y.to_array(), &x.to_array()], |b, [y, x]| b.binary(Binary::Atan2, y, x, C128));
        let half_turn = |_: &[usize]| Complex(std::f64::consts::PI.copysign(zero), 0.0);
        angles.assert_within(&Tensor::from_fn(C128, &[200], half_turn), 1e-14);
    }
}

#[test]
fn single_remainders_are_exact() {
    check(20, |case| {
        // One quotient that is too large sends its neighbours down the slow path too.
        let (spread, mut draw) = (case.pick(&[3, 12, 40]), case.rng.clone());
        let [a, b] = [0, 1].map(|_| {
            Tensor::from_fn(F32, &[3000], |_| {
                Real(libm::ldexp(draw.f64() - 0.5, draw.i32(-spread..spread)))
            })
        });
        let expected =
            Tensor::from_fn(F32, &[3000], |i| binary(Binary::Remainder, a.at(i), b.at(i)));
        run([&a.to_array(), &b.to_array()], |builder, [a, b]| {
            builder.binary(Binary::Remainder, a, b, F32)
        })
        .assert_identical(&expected);
    });
}
