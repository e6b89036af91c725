//! The values that the documentation of `Nx.LinAlg` shows, signs and order included.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use num_complex::{Complex32, Complex64};

use crate::matrix::{self, Matrix};

fn rows<V: Copy + Into<f64>, const N: usize>(rows: &[[V; N]]) -> Matrix<f32> {
    matrix::rows(rows)
}

fn complex<const N: usize>(rows: &[[(i32, i32); N]]) -> Matrix<Complex32> {
    Matrix::new(rows.len(), N, |i, j| Complex64::new(rows[i][j].0.into(), rows[i][j].1.into()))
}

#[track_caller]
fn assert_all<const N: usize>(got: [Matrix<f32>; N], expected: [Matrix<f32>; N]) {
    for (got, expected) in got.iter().zip(&expected) {
        got.assert_near(expected);
    }
}

#[test]
fn cholesky() {
    let l = rows(&[[20.0, 17.6], [17.6, 16.0]]).cholesky().unwrap();
    l.assert_near(&rows(&[[4.472136, 0.0], [3.9354796, 0.71554184]]));
    let l = complex(&[[(1, 0), (0, -2)], [(0, 2), (5, 0)]]).cholesky().unwrap();
    l.assert_near(&complex(&[[(1, 0), (0, 0)], [(0, 2), (1, 0)]]));
}

#[test]
fn qr() {
    for sign in [-1, 1] {
        let a = rows(&[[3 * sign, 2, 1], [0, 1, 1], [0, 0, sign]]);
        assert_all(a.qr(3), [Matrix::identity(3), a]);
    }
    let a = rows(&[[3, 2, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]]);
    assert_all(a.qr(4), [Matrix::identity(4), a]);
    let half = [0.0, 0.0, FRAC_1_SQRT_2];
    let q = rows(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], half, half]);
    let r = rows(&[[3.0, 2.0, 1.0], [0.0, 1.0, 1.0], [0.0, 0.0, SQRT_2]]);
    assert_all(rows(&[[3, 2, 1], [0, 1, 1], [0, 0, 1], [0, 0, 1]]).qr(3), [q, r]);
}

#[test]
fn a_square_q_is_a_product_of_reflections() {
    let expected = [rows(&[[0.6, 0.8], [0.8, -0.6]]), rows(&[[5.0, 2.2], [0.0, -0.4]])];
    assert_all(rows(&[[3, 1], [4, 2]]).qr(2), expected);
}

#[test]
fn a_zero_column_leaves_the_rest_of_the_diagonal() {
    for n in [4, 40] {
        let a = Matrix::<f64>::new(n, n, |i, j| {
            if j == 0 { 0.0 } else { ((i * j) as f64).sin() + f64::from(i == j) }
        });
        let [_, r] = a.qr(n);
        assert!((0..n).all(|k| (r.at(k, k).norm() < 1e-9) == (k == 0)));
    }
}

#[test]
fn lu() {
    let p = rows(&[[0, 1, 0], [0, 0, 1], [1, 0, 0]]);
    let l = rows(&[[1.0, 0.0, 0.0], [0.14285715, 1.0, 0.0], [0.5714286, 0.5, 1.0]]);
    let u = rows(&[[7.0, 8.0, 9.0], [0.0, 0.8571428, 1.7142856], [0.0; 3]]);
    assert_all(rows(&[[1, 2, 3], [4, 5, 6], [7, 8, 9]]).lu(), [p, l, u]);

    let p = rows(&[[1, 0, 0], [0, 0, 1], [0, 1, 0]]);
    let l = rows(&[[1.0, 0.0, 0.0], [0.33333334, 1.0, 0.0], [0.6666667, 0.5, 1.0]]);
    let u = rows(&[[9.0, 8.0, 7.0], [0.0, -0.66666675, -1.3333335], [0.0; 3]]);
    assert_all(rows(&[[9, 8, 7], [6, 5, 4], [3, 2, 1]]).lu(), [p.clone(), l, u]);

    for s in [1, -1] {
        let l = rows(&[[1, 0, 0], [s, 1, 0], [-1, 0, 1]]);
        let u = rows(&[[s, 0, s], [0, 1, 0], [0; 3]]);
        assert_all(rows(&[[s, 0, s], [-s, 0, -s], [1, 1, 1]]).lu(), [p.clone(), l, u]);
    }
}

#[test]
fn eigh() {
    let expected = [rows(&[[2, 1]]), rows(&[[0, 1], [1, 0]])];
    assert_all(rows(&[[1, 0], [0, 2]]).eigh().unwrap(), expected);

    let vectors = rows(&[[0.56062883, 0.8280672], [0.8280672, -0.56062883]]);
    assert_all(rows(&[[2, 5], [5, 6]]).eigh().unwrap(), [rows(&[[9.385165, -1.385165]]), vectors]);

    let a = rows(&[[0, 1, 2], [1, 0, 2], [2, 2, 3]]);
    let vectors = rows(&[
        [0.40824828, -0.1825742, 0.8944272],
        [0.40824834, 0.9128709, 0.0],
        [0.81649655, -0.3651484, -0.4472136],
    ]);
    assert_all(a.eigh().unwrap(), [rows(&[[5, -1, -1]]), vectors]);
}

#[test]
fn svd() {
    let a = rows(&[[1, 0, 0], [0, 1, 0], [0, 0, -1]]);
    assert_all(a.svd(true), [a, rows(&[[1, 1, 1]]), Matrix::identity(3)]);

    let a = rows(&[[2, 0, 0], [0, 3, 0], [0, 0, -1], [0, 0, 0]]);
    let (s, vt) = (rows(&[[3, 2, 1]]), rows(&[[0, 1, 0], [1, 0, 0], [0, 0, 1]]));
    let u = rows(&[[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]]);
    assert_all(a.svd(true), [u, s.clone(), vt.clone()]);
    assert_all(a.svd(false), [rows(&[[0, 1, 0], [1, 0, 0], [0, 0, -1], [0, 0, 0]]), s, vt]);
}

#[test]
fn what_nx_builds_on_svd() {
    let pinv = |a: Matrix<f32>| {
        let [u, s, vt] = a.svd(false);
        let inverse = Matrix::new(1, s.n, |_, k| s.at(0, k).inv()).diagonal(s.n, s.n);
        vt.adjoint().dot(&inverse).dot(&u.adjoint())
    };
    pinv(rows(&[[1, 1], [3, 4]]))
        .assert_near(&rows(&[[4.0000577, -1.0000169], [-3.000044, 1.000013]]));
    let fit = pinv(rows(&[[1, 2, 3], [4, 5, 6]])).dot(&rows(&[[1], [2]]));
    fit.assert_near(&rows(&[[-0.055555582], [0.111111075], [0.27777776]]));

    let rank = |a: Matrix<f32>| {
        let s = &a.svd(true)[1].data;
        s.iter().filter(|&&value| value > 1e-7 * a.m.max(a.n) as f32 * s[0]).count()
    };
    assert_eq!(rank(rows(&[[1, 1, 1, 1], [1, 1, 1, 1], [1, 2, 3, 4]])), 2);
    assert_eq!(rank(rows(&[[1, 1, 1], [2, 2, 2], [8, 9, 10], [-2, 1, 5]])), 3);
    rows(&[[1, 0, 0], [0, -4, 0], [0, 0, 9]]).svd(true)[1].assert_near(&rows(&[[9, 4, 1]]));
}

#[test]
fn solvers() {
    let a = rows(&[[1, 3, 2, 1], [2, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]]);
    a.solve(&rows(&[[-3], [0], [4], [-2]])).unwrap().assert_near(&rows(&[[1], [-2], [3], [-4]]));
    let a =
        complex(&[[(1, 0), (0, 0), (0, 0)], [(1, 0), (0, 1), (0, 0)], [(0, 1), (1, 0), (1, 0)]]);
    let x = a.triangular_solve(&complex(&[[(1, 0)], [(-1, 0)], [(3, 3)]]), true).unwrap();
    x.assert_near(&complex(&[[(1, 0)], [(0, 2)], [(3, 0)]]));
}

#[test]
fn determinants_of_integers_are_exact() {
    assert_eq!(matrix::rows::<f64, _, 2>(&[[1, 2], [3, 4]]).determinant().re, -2.0);
    let a = [[2, 5, 1, 3], [4, 1, 7, 9], [6, 8, 3, 2], [7, 8, 1, 4]];
    assert_eq!(matrix::rows::<f64, _, 4>(&a).determinant().re, 630.0);
    assert_eq!(rows(&[[1, 2, 3], [1, -2, 3], [7, 8, 9]]).determinant().re, 48.0);
    let a = complex(&[[(0, 0), (0, 2)], [(3, 0), (0, 0)]]);
    assert_eq!(a.determinant(), Complex64::new(0.0, -6.0));
}
