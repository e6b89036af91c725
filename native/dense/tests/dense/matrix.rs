//! A naive reference matrix, with the routines under test as methods.

use num_complex::{Complex32, Complex64};
use tenrec_dense::{Dense, Failure};

pub trait Element: Dense {
    const TOLERANCE: f64;
    fn narrow(value: Complex64) -> Self;
    fn widen(self) -> Complex64;
}

macro_rules! impl_element {
    ($type:ty, $tolerance:expr, $narrow:expr, $widen:expr) => {
        impl Element for $type {
            const TOLERANCE: f64 = $tolerance;
            fn narrow(value: Complex64) -> Self {
                $narrow(value)
            }
            fn widen(self) -> Complex64 {
                $widen(self)
            }
        }
    };
}

impl_element!(f32, 1e-4, |z: Complex64| z.re as f32, |x| f64::from(x).into());
impl_element!(f64, 1e-11, |z: Complex64| z.re, Complex64::from);
impl_element!(
    Complex32,
    1e-4,
    |z: Complex64| Complex32::new(z.re as f32, z.im as f32),
    |z: Self| Complex64::new(z.re.into(), z.im.into())
);
impl_element!(Complex64, 1e-11, |z| z, |z| z);

pub struct Random(pub u64);

impl Random {
    /// Uniform between -1 and 1.
    pub fn real(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    }

    pub fn matrix<T: Element>(&mut self, m: usize, n: usize) -> Matrix<T> {
        Matrix::new(m, n, |_, _| Complex64::new(self.real(), self.real()))
    }

    pub fn integers<T: Element>(&mut self, m: usize, n: usize, limit: f64) -> Matrix<T> {
        let mut integer = || (self.real() * limit).round();
        Matrix::new(m, n, |_, _| Complex64::new(integer(), integer()))
    }
}

#[derive(Clone)]
pub struct Matrix<T> {
    pub m: usize,
    pub n: usize,
    pub data: Vec<T>,
}

pub fn rows<T: Element, V: Copy + Into<f64>, const N: usize>(rows: &[[V; N]]) -> Matrix<T> {
    Matrix::new(rows.len(), N, |i, j| rows[i][j].into())
}

fn threads() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

impl<T: Element> Matrix<T> {
    pub fn new<V: Into<Complex64>>(
        m: usize,
        n: usize,
        mut entry: impl FnMut(usize, usize) -> V,
    ) -> Self {
        Self { m, n, data: (0..m * n).map(|k| T::narrow(entry(k / n, k % n).into())).collect() }
    }

    pub fn identity(n: usize) -> Self {
        Self::new(n, n, |i, j| f64::from(i == j))
    }

    fn unwritten(m: usize, n: usize) -> Self {
        Self::new(m, n, |_, _| 12345.0)
    }

    pub fn at(&self, i: usize, j: usize) -> Complex64 {
        self.data[i * self.n + j].widen()
    }

    pub fn dot(&self, other: &Self) -> Self {
        Self::new(self.m, other.n, |i, j| {
            (0..self.n).map(|k| self.at(i, k) * other.at(k, j)).sum::<Complex64>()
        })
    }

    pub fn adjoint(&self) -> Self {
        Self::new(self.n, self.m, |i, j| self.at(j, i).conj())
    }

    pub fn masked(&self, keep: impl Fn(usize, usize) -> bool) -> Self {
        Self::new(self.m, self.n, |i, j| if keep(i, j) { self.at(i, j) } else { 0.0.into() })
    }

    /// An `m × n` matrix with this row on its diagonal.
    pub fn diagonal(&self, m: usize, n: usize) -> Self {
        Self::new(m, n, |i, j| if i == j { self.at(0, i) } else { 0.0.into() })
    }

    pub fn is_nan(&self) -> bool {
        self.data.iter().all(|value| value.widen().is_nan())
    }

    /// Compares relative to the largest expected entry.
    #[track_caller]
    pub fn assert_near(&self, expected: &Self) {
        assert_eq!((self.m, self.n), (expected.m, expected.n));
        let scale = expected.data.iter().map(|value| value.widen().norm()).fold(0.0, f64::max);
        for (k, (got, want)) in self.data.iter().zip(&expected.data).enumerate() {
            let (got, want, m, n) = (got.widen(), want.widen(), self.m, self.n);
            let near = (got - want).norm() <= T::TOLERANCE * scale;
            assert!(near, "entry {k} of {m} x {n} is {got:e}, not {want:e}");
        }
    }

    #[track_caller]
    pub fn assert_orthonormal_columns(&self) {
        self.adjoint().dot(self).assert_near(&Self::identity(self.n));
    }

    pub fn cholesky(&self) -> Result<Self, Failure> {
        let mut l = Self::unwritten(self.n, self.n);
        T::cholesky(&self.data, self.n, &mut l.data, threads()).map(|()| l)
    }

    pub fn solve(&self, b: &Self) -> Result<Self, Failure> {
        let mut x = Self::unwritten(b.m, b.n);
        let mut room =
            Matrix::<T>::new(1, tenrec_dense::room_to_solve(self.n, b.n), |_, _| f64::NAN);
        T::solve(&self.data, &b.data, self.n, b.n, &mut x.data, &mut room.data, threads())
            .map(|()| x)
    }

    pub fn triangular_solve(&self, b: &Self, lower: bool) -> Result<Self, Failure> {
        let mut x = Self::unwritten(b.m, b.n);
        T::triangular_solve(&self.data, &b.data, self.n, b.n, lower, &mut x.data, threads())?;
        Ok(x)
    }

    pub fn qr(&self, inner: usize) -> [Self; 2] {
        let (mut q, mut r) = (Self::unwritten(self.m, inner), Self::unwritten(inner, self.n));
        let sizes = [self.m, self.n, inner];
        let mut room = vec![Default::default(); tenrec_dense::room_for_qr(sizes)];
        T::qr(&self.data, sizes, &mut q.data, &mut r.data, &mut room, threads()).unwrap();
        [q, r]
    }

    pub fn lu(&self) -> [Self; 3] {
        let [mut p, mut l, mut u] = [(); 3].map(|()| Self::unwritten(self.n, self.n));
        T::lu(&self.data, self.n, &mut p.data, &mut l.data, &mut u.data, threads()).unwrap();
        [p, l, u]
    }

    pub fn eigh(&self) -> Result<[Self; 2], Failure> {
        let [mut values, mut vectors] = [1, self.n].map(|m| Self::unwritten(m, self.n));
        T::eigh(&self.data, self.n, &mut values.data, &mut vectors.data, threads())?;
        Ok([values, vectors])
    }

    pub fn svd(&self, full: bool) -> [Self; 3] {
        let (m, n, k) = (self.m, self.n, self.m.min(self.n));
        let shapes = if full { [(m, m), (1, k), (n, n)] } else { [(m, k), (1, k), (k, n)] };
        let [mut u, mut s, mut vt] = shapes.map(|(m, n)| Self::unwritten(m, n));
        T::svd(&self.data, m, n, full, &mut u.data, &mut s.data, &mut vt.data, threads()).unwrap();
        [u, s, vt]
    }

    pub fn determinant(&self) -> Complex64 {
        T::determinant(
            &self.data,
            self.n,
            &mut vec![Default::default(); 3 * self.data.len()],
            threads(),
        )
        .unwrap()
        .widen()
    }
}
