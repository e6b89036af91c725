//! Batches of decompositions. The mathematics of single matrices is tested in `tenrec-dense`.

use num_complex::Complex64;
use tenrec_core::Scalar::{Complex, Integer};
use tenrec_core::exec::run_once;
use tenrec_core::op::Factor;
use tenrec_core::{Array, Builder, Context, DType, ErrorKind};

use crate::cases::{Case, Values, check};
use crate::engine::{DEVICES, graph, run, try_run};
use crate::numbers::{complex, ulp};
use crate::tensor::Tensor;

fn batch_of(
    like: &Tensor,
    [rows, columns]: [usize; 2],
    entry: impl Fn(usize, usize, usize) -> Complex64,
) -> Tensor {
    Tensor::from_fn(like.dtype, &[like.shape[0], rows, columns], |i| {
        let z = entry(i[0], i[1], i[2]);
        Complex(z.re, z.im)
    })
}

fn times(a: &Tensor, b: &Tensor) -> Tensor {
    let term = |h, i, j, k| complex(a.at(&[h, i, k])) * complex(b.at(&[h, k, j]));
    batch_of(a, [a.shape[1], b.shape[2]], |h, i, j| (0..a.shape[2]).map(|k| term(h, i, j, k)).sum())
}

fn adjoint(a: &Tensor) -> Tensor {
    batch_of(a, [a.shape[2], a.shape[1]], |h, i, j| complex(a.at(&[h, j, i])).conj())
}

fn diagonal(values: &Tensor) -> Tensor {
    batch_of(values, [values.shape[1]; 2], |h, i, j| {
        if i == j { complex(values.at(&[h, i])) } else { Complex64::ZERO }
    })
}

fn matrices(case: &mut Case, square: bool) -> Array {
    let (dtype, rows) =
        (case.pick(&[DType::F32, DType::F64, DType::C64, DType::C128]), case.size(40));
    let columns = if square { rows } else { case.size(40) };
    case.array(
        dtype,
        &[(case.budget / 40 / (rows * columns)).max(1), rows, columns],
        Values::Fractions,
    )
}

/// Hermitian and well conditioned.
fn positive_definite(case: &mut Case) -> Tensor {
    let a = Tensor::of(&matrices(case, true));
    let (gram, n) = (times(&a, &adjoint(&a)), a.shape[1]);
    batch_of(&a, [n, n], |h, i, j| complex(gram.at(&[h, i, j])) / n as f64 + f64::from(i == j))
}

#[test]
fn factors_multiply_back_to_each_matrix() {
    check(150, |case| {
        let factor = case.pick(&[
            Factor::Cholesky,
            Factor::Eigh,
            Factor::Lu,
            Factor::Qr,
            Factor::Svd { full: false },
        ]);
        let a = match factor {
            Factor::Cholesky | Factor::Eigh => positive_definite(case).to_array(),
            _ => matrices(case, factor == Factor::Lu),
        };
        let mut builder = Builder::new();
        let value = builder.constant(a.clone());
        let factors = builder.factorize(factor, value, false, a.dtype()).unwrap();
        let cx = Context::new(&DEVICES[case.rng.usize(..DEVICES.len())]);
        let f: Vec<_> = run_once(&cx, &builder.finish(&factors).unwrap())
            .unwrap()
            .iter()
            .map(Tensor::of)
            .collect();
        let product = match factor {
            Factor::Cholesky => times(&f[0], &adjoint(&f[0])),
            Factor::Eigh => times(&times(&f[1], &diagonal(&f[0])), &adjoint(&f[1])),
            Factor::Lu => times(&times(&f[0], &f[1]), &f[2]),
            Factor::Qr => times(&f[0], &f[1]),
            _ => times(&times(&f[0], &diagonal(&f[1])), &f[2]),
        };
        product.assert_within(&Tensor::of(&a), 1000.0 * ulp(1.0, a.dtype()));
    });
}

#[test]
fn qr_has_the_same_bits_on_any_number_of_threads() {
    check(6, |case| {
        let shape = case.pick(&[[150, 150], [400, 70], [90, 260]]);
        let (a, complete) = (case.array(DType::F64, &shape, Values::Fractions), case.rng.bool());
        let [q, r] = [0, 1].map(|i| {
            let factor =
                run([&a], |b, [a]| Ok(b.factorize(Factor::Qr, a, complete, DType::F64)?[i]));
            Tensor { shape: [&[1], &factor.shape[..]].concat(), ..factor }
        });
        Tensor { shape: shape.into(), ..times(&q, &r) }.assert_within(&Tensor::of(&a), 1e-12);
    });
}

#[test]
fn solutions_satisfy_each_system() {
    check(100, |case| {
        let (a, lower) =
            (positive_definite(case), case.pick(&[None, None, Some(false), Some(true)]));
        let (n, columns) = (a.shape[1], case.size(70));
        let b = case.array(a.dtype, &[a.shape[0], n, columns], Values::Fractions);
        let graph =
            graph([&a.to_array(), &b], |builder, [x, y]| builder.solve(x, y, lower, a.dtype))
                .unwrap();
        let x = run_once(&Context::new(&DEVICES[case.rng.usize(..DEVICES.len())]), &graph).unwrap();
        let is_read = |i: usize, j: usize| i == j || lower.is_none_or(|lower| lower == (i > j));
        let read =
            batch_of(&a, [n, n], |h, i, j| complex(a.at(&[h, i, j])) * f64::from(is_read(i, j)));
        times(&read, &Tensor::of(&x[0])).assert_within(&Tensor::of(&b), 1000.0 * ulp(1.0, a.dtype));
    });
}

#[test]
fn one_singular_matrix_fails_its_batch_and_has_no_determinant() {
    let a = Tensor::from_fn(DType::F32, &[900, 2, 2], |i| {
        Integer(if i[1] == i[2] { i[0] as i128 - 700 } else { 0 })
    })
    .to_array();
    let error = try_run([&a], |b, [a]| b.solve(a, a, None, DType::F32)).unwrap_err();
    assert_eq!(
        (error.kind, &error.message[..]),
        (ErrorKind::Argument, "can't solve for singular matrix")
    );
    let determinants =
        try_run([&a], |b, [a]| Ok(b.factorize(Factor::Determinant, a, false, DType::F32)?[0]));
    determinants.unwrap().assert_equal(&Tensor::from_fn(DType::F32, &[900], |i| {
        Integer((i[0] as i128 - 700).pow(2))
    }));
}
