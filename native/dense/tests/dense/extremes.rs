//! Singular, non-finite, badly scaled and ill-conditioned matrices.

use num_complex::{Complex32, Complex64};
use tenrec_dense::Failure;

use crate::matrix::{Element, Matrix, Random, rows};

#[track_caller]
fn assert_singular<T: Element>(a: &Matrix<T>) {
    assert_eq!(
        a.solve(&Matrix::new(a.n, 1, |_, _| 1.0)).err(),
        Some(Failure::Singular),
        "size {}",
        a.n
    );
    assert_eq!(a.determinant(), 0.0.into());
}

fn check_singular<T: Element>() {
    assert_singular::<T>(&rows(&[[1, 2, 3], [4, 5, 6], [7, 8, 9]]));
    assert_singular::<T>(&rows(&[[2, 4, 6, 8], [1, 2, 3, 4], [4, 8, 12, 16], [0, 0, 1, 5]]));
    let random = &mut Random(4);
    for (n, count) in
        [(1, 1), (2, 500), (3, 5000), (4, 5000), (7, 2000), (14, 500), (40, 50), (200, 4)]
    {
        for limit in [0.8, 2.0, 9.0].into_iter().cycle().take(count) {
            let factor = random.integers::<T>(n, n - 1, limit);
            assert_singular(&factor.dot(&random.integers(n - 1, n, limit)));
        }
    }
}

#[test]
fn exactly_singular_matrices_are_recognised() {
    check_singular::<f32>();
    check_singular::<f64>();
    check_singular::<Complex32>();
    check_singular::<Complex64>();
}

#[test]
fn ill_conditioned_systems_solve() {
    fn check<T: Element>(n: usize) {
        let hilbert = Matrix::<T>::new(n, n, |i, j| 1.0 / (i + j + 1) as f64);
        let b = hilbert.dot(&Matrix::new(n, 1, |_, _| 1.0));
        hilbert.dot(&hilbert.solve(&b).unwrap()).assert_near(&b);
    }
    for n in 1..=11 {
        check::<f32>(n);
        check::<f64>(n);
    }
}

#[test]
fn the_scale_of_rows_and_columns_does_not_matter() {
    fn check<T: Element>(decades: f64) {
        let random = &mut Random(5);
        for n in [2, 3, 6, 20] {
            let ([a, _], x) = (random.matrix::<T>(n, n).qr(n), random.matrix::<T>(n, 1));
            let scales = Matrix::<T>::new(1, n, |_, _| 10f64.powf(decades * random.real()));
            let (scales, b) = (scales.diagonal(n, n), a.dot(&x));
            scales.dot(&a).solve(&scales.dot(&b)).unwrap().assert_near(&x);
            scales.dot(&a.dot(&scales).solve(&b).unwrap()).assert_near(&x);
        }
    }
    check::<f32>(15.0);
    check::<f32>(30.0);
    check::<f64>(140.0);
    check::<Complex64>(140.0);
    let tiny: Matrix<f64> = rows(&[[3e-12, 1e-12], [5e-12, 2e-12]]);
    tiny.solve(&rows(&[[5e-12], [9e-12]])).unwrap().assert_near(&rows(&[[1], [2]]));
}

#[test]
fn decompositions_take_huge_and_tiny_entries() {
    for scale in [1e-300, 1e300] {
        let a: Matrix<f64> = rows(&[[2.0 * scale, scale], [scale, 2.0 * scale]]);
        let spectrum = rows(&[[3.0 * scale, scale]]);
        a.eigh().unwrap()[0].assert_near(&spectrum);
        a.svd(true)[1].assert_near(&spectrum);
        let ([q, r], l) = (a.qr(2), a.cholesky().unwrap());
        q.dot(&r).assert_near(&a);
        l.dot(&l.adjoint()).assert_near(&a);
    }
}

#[test]
fn determinants_overflow_only_at_the_end() {
    let diagonal = |entries| rows::<f64, _, 4>(&[entries]).diagonal(4, 4).determinant();
    assert!((diagonal([1e300, 1e300, 1e-300, 1e-300]).re - 1.0).abs() < 1e-14);
    assert_eq!(diagonal([1e300, -1e300, 1.0, 1.0]).re, f64::NEG_INFINITY);
}

#[test]
fn small_determinants_in_single_precision_round_the_exact_one() {
    let random = &mut Random(6);
    for (n, noise) in [2, 3].into_iter().flat_map(|n| [1.0, 1e-3, 1e-6].map(|noise| (n, noise))) {
        for _ in 0..200 {
            let (line, scale) = (random.matrix::<f64>(1, n), 10f64.powf(8.0 * random.real()));
            let a =
                Matrix::<f32>::new(n, n, |_, j| (line.at(0, j) + noise * random.real()) * scale);
            let exact = Matrix::<f64>::new(n, n, |i, j| a.at(i, j)).determinant();
            assert!(
                (a.determinant() - exact).norm() <= 1e-7 * exact.norm() + 1e-44,
                "{:?}",
                a.data
            );
        }
    }
}

#[test]
fn non_finite_entries_give_nan() {
    for bad in [f64::NAN, f64::INFINITY] {
        let a: Matrix<f32> = rows(&[[2.0, 1.0], [1.0, bad]]);
        let b = Matrix::identity(2);
        let solved = [a.solve(&b), a.triangular_solve(&b, true), a.cholesky()].map(Result::unwrap);
        for outputs in [&solved[..], &a.qr(2), &a.lu()[1..], &a.eigh().unwrap(), &a.svd(true)] {
            assert!(outputs.iter().all(Matrix::is_nan));
        }
        assert!(a.determinant().is_nan());
    }
}

#[test]
fn unsuitable_matrices_fail() {
    let failure = |a: [[i32; 2]; 2]| rows::<f32, _, 2>(&a).cholesky().err();
    assert_eq!(failure([[1, 2], [2, 1]]), Some(Failure::NotPositiveDefinite));
    assert_eq!(failure([[2, 2], [2, 2]]), Some(Failure::NotPositiveDefinite));
    let a: Matrix<f32> = rows(&[[1, 2], [3, 0]]);
    assert_eq!(a.triangular_solve(&a, true).err(), Some(Failure::Singular));
}
