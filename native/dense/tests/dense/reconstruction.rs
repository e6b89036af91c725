//! Factors of seeded matrices have the right form and multiply back.

use num_complex::{Complex32, Complex64};

use crate::matrix::{Element, Matrix, Random};

const SIZES: [usize; 10] = [0, 1, 2, 3, 5, 16, 17, 33, 70, 140];

/// General, low-rank, sparse, constant and zero matrices.
fn samples<T: Element>(random: &mut Random, m: usize, n: usize) -> [Matrix<T>; 5] {
    [
        random.matrix(m, n),
        random.integers(m, n / 2, 2.0).dot(&random.integers(n / 2, n, 2.0)),
        random.integers(m, n, 0.55),
        Matrix::new(m, n, |_, _| 1.0),
        Matrix::new(m, n, |_, _| 0.0),
    ]
}

fn check_qr_and_svd<T: Element>(a: &Matrix<T>) {
    for full in [false, true] {
        let [q, r] = a.qr(if full { a.m } else { a.m.min(a.n) });
        q.dot(&r).assert_near(a);
        q.assert_orthonormal_columns();
        r.assert_near(&r.masked(|i, j| i <= j));

        let [u, s, vt] = a.svd(full);
        u.dot(&s.diagonal(u.n, vt.m)).dot(&vt).assert_near(a);
        u.assert_orthonormal_columns();
        vt.adjoint().assert_orthonormal_columns();
        assert!(s.data.iter().rev().map(|value| value.widen().re).is_sorted());
    }
}

fn check_lu_and_eigh<T: Element>(a: &Matrix<T>) {
    let [p, l, u] = a.lu();
    p.dot(&l).dot(&u).assert_near(a);

    let hermitian = Matrix::<T>::new(a.n, a.n, |i, j| a.at(i, j) + a.at(j, i).conj());
    let [values, vectors] = hermitian.eigh().unwrap();
    vectors.dot(&values.diagonal(a.n, a.n)).dot(&vectors.adjoint()).assert_near(&hermitian);
    vectors.assert_orthonormal_columns();
    let magnitudes = values.data.iter().map(|value| value.widen().norm());
    assert!(magnitudes.is_sorted_by(|a, b| a * (1.0 + 1e-6) >= *b));
}

fn check_solvers<T: Element>(random: &mut Random, n: usize) {
    let [unitary, _] = random.matrix::<T>(n, n).qr(n);
    assert!((unitary.determinant().norm() - 1.0).abs() < T::TOLERANCE);
    let gram = unitary.masked(|i, j| i <= j).adjoint().dot(&unitary.masked(|i, j| i <= j));
    let definite = Matrix::<T>::new(n, n, |i, j| gram.at(i, j) + f64::from(i == j));
    let l = definite.cholesky().unwrap();
    l.dot(&l.adjoint()).assert_near(&definite);

    for columns in [0, 1, 3, 100] {
        let x = random.matrix(n, columns);
        unitary.solve(&unitary.dot(&x)).unwrap().assert_near(&x);
        for lower in [false, true] {
            let b = definite.masked(|i, j| if lower { i >= j } else { i <= j }).dot(&x);
            definite.triangular_solve(&b, lower).unwrap().assert_near(&x);
        }
    }
}

fn check_all<T: Element>() {
    let random = &mut Random(1);
    for n in SIZES {
        check_solvers::<T>(random, n);
        samples::<T>(random, n, n).iter().for_each(check_lu_and_eigh);
        // Every singular value of a unitary matrix repeats.
        check_qr_and_svd(&random.matrix::<T>(n, n).qr(n)[0]);
        for m in [0, 1, 4, 40, n] {
            samples::<T>(random, m, n).iter().for_each(check_qr_and_svd);
        }
    }
}

/// Callers' threads may have a stack this small.
fn on_small_stacks(threads: usize, work: impl FnOnce() + Send) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(200 << 10);
    pool.build().unwrap().install(work);
}

#[test]
fn single_precision() {
    on_small_stacks(2, check_all::<f32>);
}

#[test]
fn double_precision() {
    on_small_stacks(1, check_all::<f64>);
}

#[test]
fn single_precision_complex() {
    on_small_stacks(1, check_all::<Complex32>);
}

#[test]
fn double_precision_complex() {
    on_small_stacks(3, check_all::<Complex64>);
}

/// Single precision has a method of its own for these, unless they are nearly dependent or triangular.
#[test]
fn tall_matrices_have_the_factors_that_double_precision_gives() {
    let random = &mut Random(2);
    for (m, n) in [(4096, 1), (1500, 3), (2100, 20), (210, 70)] {
        let plain = random.matrix::<f32>(m, n);
        let shrunk =
            |by: f64| Matrix::<f32>::new(m, n, |i, j| plain.at(i, 0) + plain.at(i, j) * by);
        let triangular =
            |rest: f64| Matrix::<f32>::new(m, n, |i, j| plain.at(i, j) * rest - f64::from(i == j));
        let scaled =
            Matrix::<f32>::new(m, n, |i, j| plain.at(i, j) * 1e15f64.powi(j as i32 % 3 - 1));
        for a in [
            shrunk(1.0),
            shrunk(1e-2),
            shrunk(1e-3),
            shrunk(1e-5),
            triangular(1e-2),
            triangular(1e-7),
            scaled,
        ] {
            let ([q, r], [exact_q, exact_r]) =
                (a.qr(n), Matrix::<f64>::new(m, n, |i, j| a.at(i, j)).qr(n));
            for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                assert!((q.at(i, j) - exact_q.at(i, j)).norm() < 1e-7, "{m}x{n} at {i}, {j}");
            }
            for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
                let size = (0..=j).map(|k| exact_r.at(k, j).norm()).fold(0.0, f64::max);
                assert!(
                    (r.at(i, j) - exact_r.at(i, j)).norm() < 1e-7 * size,
                    "{m}x{n} at {i}, {j}"
                );
            }
        }
    }
}

#[test]
fn tall_matrices_have_the_singular_vectors_that_double_precision_gives() {
    let random = &mut Random(3);
    for (m, n) in [(4096, 1), (1500, 3), (2100, 20), (210, 70)] {
        let plain = random.matrix::<f32>(m, n);
        for (by, scale) in [(1.0, 1.0), (1.0, 1e30), (1.0, 1e-30), (1e-2, 1.0), (1e-3, 1.0)] {
            let a = Matrix::<f32>::new(m, n, |i, j| (plain.at(i, 0) + plain.at(i, j) * by) * scale);
            let [u, s, vt] = a.svd(false);
            let [exact_u, exact_s, exact_vt] =
                Matrix::<f64>::new(m, n, |i, j| a.at(i, j)).svd(false);
            let near = |ours: &[f32], exact: &[f64], size: fn(f64) -> f64| {
                let mut pairs = ours.iter().zip(exact);
                pairs.all(|(&ours, &exact)| (f64::from(ours) - exact).abs() < 2e-7 * size(exact))
            };
            assert!(near(&s.data, &exact_s.data, f64::abs), "{m}x{n} by {by} at {scale}");
            assert!(near(&u.data, &exact_u.data, |_| 1.0), "{m}x{n} by {by} at {scale}");
            assert!(near(&vt.data, &exact_vt.data, |_| 1.0), "{m}x{n} by {by} at {scale}");
        }
        let repeated = Matrix::<f32>::new(m, n + 1, |i, j| plain.at(i, j % n));
        assert_eq!(repeated.svd(false)[1].data[n], 0.0);
    }
}

#[test]
fn a_thin_decomposition_has_the_full_ones_vectors_for_a_repeated_value() {
    let a = Matrix::<f32>::new(1200, 4, |i, j| 10.0 + f64::from(i % 4 == j));
    a.svd(false)[2].assert_near(&a.svd(true)[2]);
}

#[test]
fn symmetric_matrices_have_the_eigenvectors_that_double_precision_gives() {
    let random = &mut Random(4);
    for n in [16, 33, 130] {
        let plain = random.matrix::<f32>(n, n);
        let dense = |i: usize, j: usize| (plain.at(i, j) + plain.at(j, i)).re;
        let banded = |i: usize, j: usize, middle: f64| [middle, 1.0, 0.0][i.abs_diff(j).min(2)];
        let entries: [&dyn Fn(usize, usize) -> f64; 8] = [
            &dense,
            &|i, j| dense(i, j) * 1e-30,
            &|i, j| dense(i, j) * 0.9f64.powi((i + j) as i32),
            &|i, j| if i / 5 == j / 5 { dense(i, j) } else { 0.0 },
            &|i, j| dense(i % 4, j % 4),
            &|i, j| if i == j { 1.0 + i as f64 } else { 0.0 },
            &|i, j| banded(i, j, -2.0),
            // Wilkinson's matrix, whose values come in very close pairs.
            &|i, j| banded(i, j, (i as f64 - (n - 1) as f64 / 2.0).abs()),
        ];
        for (kind, entry) in entries.into_iter().enumerate() {
            let a = Matrix::<f32>::new(n, n, entry);
            let [values, vectors] = a.eigh().unwrap();
            let [exact_values, exact_vectors] =
                Matrix::<f64>::new(n, n, |i, j| a.at(i, j)).eigh().unwrap();
            for (&ours, exact) in values.data.iter().zip(exact_values.data) {
                assert!(
                    (f64::from(ours) - exact).abs() <= 1e-7 * exact.abs() + 1e-45,
                    "{kind} of {n}"
                );
            }
            for (&ours, exact) in vectors.data.iter().zip(exact_vectors.data) {
                assert!((f64::from(ours) - exact).abs() < 1e-7, "{kind} of {n}");
            }
        }
    }
}

/// A matrix whose singular values fall evenly, by their logarithms, from one to `last`.
fn with_falling_values(random: &mut Random, [m, n]: [usize; 2], last: f64) -> Matrix<f64> {
    let size = m.min(n);
    let [left, right] =
        [m, n].map(|side| random.matrix::<f64>(side, size).qr(size).into_iter().next().unwrap());
    let value = |k: usize| last.powf(k as f64 / (size - 1) as f64);
    Matrix::<f64>::new(m, size, |i, k| left.at(i, k) * value(k)).dot(&right.adjoint())
}

fn farthest_from_orthonormal(vectors: &Matrix<f32>) -> f64 {
    let wide = Matrix::<f64>::new(vectors.m, vectors.n, |i, j| vectors.at(i, j));
    let gram = wide.adjoint().dot(&wide);
    let error = |at: usize| (gram.data[at] - f64::from(at.is_multiple_of(gram.n + 1))).abs();
    (0..gram.data.len()).map(error).fold(0.0, f64::max)
}

/// Single precision goes through the Gram matrix, up to a condition number of 2^14.
#[test]
fn matrices_of_any_shape_have_the_singular_values_that_double_precision_gives() {
    let random = &mut Random(5);
    for (m, n) in [(16, 16), (40, 17), (33, 70), (130, 130)] {
        for last in [0.5, 1e-2, 1e-3, 1e-4, 6.2e-5, 6e-5, 1e-5] {
            let exact = with_falling_values(random, [m, n], last);
            let a = Matrix::<f32>::new(m, n, |i, j| exact.at(i, j));
            let [exact_u, exact_s, _] = Matrix::<f64>::new(m, n, |i, j| a.at(i, j)).svd(false);
            for full in [false, true] {
                let [u, s, vt] = a.svd(full);
                u.dot(&s.diagonal(u.n, vt.m)).dot(&vt).assert_near(&a);
                for vectors in [&u, &vt.adjoint()] {
                    assert!(farthest_from_orthonormal(vectors) < 2e-7, "{m}x{n} to {last}");
                }
                for (k, (&ours, exact)) in s.data.iter().zip(&exact_s.data).enumerate() {
                    assert!((f64::from(ours) - exact).abs() < 1e-7 * exact, "{m}x{n} to {last}");
                    let agrees = |i| (u.at(i, k) - exact_u.at(i, k)).norm() < 2e-7;
                    assert!((0..m).all(agrees), "{m}x{n} to {last}, vector {k}");
                }
            }
        }
    }
}

#[test]
fn eigenvectors_of_values_that_crowd_near_zero_are_orthonormal() {
    let random = &mut Random(6);
    for n in [16, 50, 130] {
        for (rank, last) in [(n / 2, 0.1), (3, 0.1), (n, 1e-4), (n, 1e-6)] {
            let data = with_falling_values(random, [rank, n], last);
            let covariance = data.adjoint().dot(&data);
            let a = Matrix::<f32>::new(n, n, |i, j| covariance.at(i.max(j), i.min(j)));
            let [values, vectors] = a.eigh().unwrap();
            let [exact, _] = Matrix::<f64>::new(n, n, |i, j| a.at(i, j)).eigh().unwrap();
            vectors.dot(&values.diagonal(n, n)).dot(&vectors.adjoint()).assert_near(&a);
            assert!(farthest_from_orthonormal(&vectors) < 1e-7, "{rank} of {n}, to {last}");
            for (&ours, exact) in values.data.iter().zip(exact.data) {
                assert!((f64::from(ours) - exact).abs() < 1e-7 * exact.abs() + 1e-15);
            }
        }
    }
}

/// The two largest components of each vector of these matrices tie, and often have opposite signs.
#[test]
fn symmetric_toeplitz_matrices_have_the_signs_that_double_precision_gives() {
    let assert_same_signs = |ours: &Matrix<f32>, exact: &Matrix<f64>, count: usize| {
        for k in 0..count {
            let cosine: f64 = (0..ours.m).map(|i| (ours.at(i, k) * exact.at(i, k)).re).sum();
            assert!(cosine > 0.99, "vector {k} of {}", ours.m);
        }
    };
    let kernels: [fn(f64) -> f64; 3] = [|d| 0.98f64.powf(d), |d| d, |d| (-d * d / 50.0).exp()];
    for (kernel, n) in kernels.into_iter().flat_map(|kernel| [16, 24, 64, 150].map(|n| (kernel, n)))
    {
        let a = Matrix::<f32>::new(n, n, |i, j| kernel(i.abs_diff(j) as f64));
        let wide = Matrix::<f64>::new(n, n, |i, j| a.at(i, j));
        let [exact_u, values, _] = wide.svd(false);
        // Rounding leaves the vectors of closer values open in double precision too.
        let is_apart = |pair: &&[f64]| pair[0] - pair[1] > 1e-12 * values.data[0];
        let count = values.data.windows(2).take_while(is_apart).count();
        assert!(count >= 8);
        assert_same_signs(&a.svd(false)[0], &exact_u, count);
        assert_same_signs(&a.eigh().unwrap()[1], &wide.eigh().unwrap()[1], count);
    }
}
