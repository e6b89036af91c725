//! The singular value decomposition.

use faer::dyn_stack::MemStack;
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{Accum, ColMut, MatMut, MatRef, Par};

use crate::basis::{self, Basis};
use crate::entries::{self, by_columns};
use crate::tall_qr::{self, Triangle};
use crate::{Failure, bisection, scalar::Scalar, scaling, scratch, squared};

/// How many roundings the entries of a computed matrix are taken to have been through.
const NOISE_ROUNDINGS: f64 = 8.0;

/// Singular values, and their canonical vectors on the short side and on the long.
pub type Triplets<T> = (Vec<f64>, [Basis<T>; 2]);

struct Decomposition<T> {
    left: Basis<T>,
    values: Vec<f64>,
    right: Basis<T>,
}

impl<T: Scalar> Decomposition<T> {
    /// Zeroes the singular values that a relative `error` in each entry would account for. Nx's
    /// pseudo-inverse has only an absolute cutoff, and would divide by them.
    ///
    /// Such errors move a value by at most `error |u|ᵀ|A||v|`, which spares one that is small
    /// only because its rows or columns are.
    fn clear_noise(&mut self, columns: &[T], error: f64) {
        let reach = |k| {
            let weigh = |(j, column): (usize, &[T])| {
                let entries = column.iter().enumerate();
                let terms = entries.map(|(i, a)| (self.left.at(k, i) * *a).magnitude());
                terms.sum::<f64>() * self.right.at(k, j).magnitude()
            };
            columns.chunks_exact(self.left.length).enumerate().map(weigh).sum::<f64>()
        };
        let solver_noise = NOISE_ROUNDINGS * T::EPSILON * self.values[0];
        let mut rank = self.values.partition_point(|&value| value > error * self.values[0]);
        let mut end = self.values.len();
        while rank < end {
            let k = rank.midpoint(end);
            if self.values[k] > solver_noise.max(error * reach(k)) { rank = k + 1 } else { end = k }
        }
        self.values[rank..].fill(0.0);
    }
}

pub fn svd<T: Scalar, Wide: Scalar>(
    a: &[T],
    [m, n]: [usize; 2],
    full: bool,
    [u, s, vt]: [&mut [T]; 3],
    threads: usize,
) -> Result<(), Failure> {
    if !full && tall_qr::suits::<T>([m, n, n]) && through_triangle(a, n, [u, s, vt], threads)? {
        return Ok(());
    }
    if !entries::all_finite(a) {
        entries::fill_with_nan([u, s, vt]);
        return Ok(());
    }
    let u_columns = if full { m } else { m.min(n) };
    if a.iter().all(|value| value.is_zero()) {
        let identity = |i, j| if i == j { 1.0 } else { 0.0 };
        entries::store(u, u_columns, identity);
        s.fill(T::zero());
        entries::store(vt, n, identity);
        return Ok(());
    }
    let (columns, scale) = scaling::normalised_columns::<T, Wide>(a, m, n)?;
    let mut decomposition = decompose::<T, Wide>(&columns, [m, n], full, threads)?;
    decomposition.clear_noise(&columns, NOISE_ROUNDINGS * T::EPSILON);
    let Decomposition { left, values, right } = decomposition;
    entries::store(u, u_columns, |i, k| left.at(k, i));
    entries::store(s, values.len(), |_, k| values[k] * scale);
    entries::store(vt, n, |k, j| right.at(k, j).conjugated());
    Ok(())
}

/// A tall matrix has the values and right vectors of its R. Returns false if R cannot be had
/// accurately, or if a value may be noise or a repeat.
fn through_triangle<T: Scalar>(
    a: &[T],
    n: usize,
    [u, s, vt]: [&mut [T]; 3],
    threads: usize,
) -> Result<bool, Failure> {
    let threads = scratch::parallelism(threads, a.len(), n, 1).degree();
    let Some(Triangle { r, inverse }) = tall_qr::triangle(a, n, threads)? else { return Ok(false) };
    let (columns, scale) = scaling::normalised_columns::<f64, f64>(&r, n, n)?;
    let Decomposition { left, values, right } =
        decompose::<T, f64>(&columns, [n, n], false, threads)?;
    let may_repeat = values.windows(2).any(|pair| pair[0] - pair[1] <= T::EPSILON * pair[0]);
    if may_repeat || values[n - 1] <= NOISE_ROUNDINGS * T::EPSILON * values[0] {
        return Ok(false);
    }
    let mut to_left = r;
    matmul(
        MatMut::from_row_major_slice_mut(&mut to_left, n, n),
        Accum::Replace,
        MatRef::from_row_major_slice(&inverse, n, n),
        MatRef::from_column_major_slice(&left.entries, n, n),
        1.0,
        Par::Seq,
    );
    tall_qr::multiply(a, &to_left, n, u, threads)?;
    entries::store(s, n, |_, k| values[k] * scale);
    entries::store(vt, n, |k, j| right.at(k, j));
    Ok(true)
}

/// For a matrix of `T`, once it is widened.
fn decompose<T: Scalar, Wide: Scalar>(
    columns: &[Wide],
    [m, n]: [usize; 2],
    full: bool,
    threads: usize,
) -> Result<Decomposition<Wide>, Failure> {
    let (a, size) = (MatRef::from_column_major_slice(columns, m, n), m.min(n));
    let count = if full { m.max(n) } else { size };
    let quickly = || squared::decompose(if m < n { a.transpose() } else { a }, count, threads);
    let found = if bisection::suits::<T>(size) { quickly()? } else { None };
    let (values, [short, mut long]) =
        found.map_or_else(|| through_bidiagonal(a, full, threads), Ok)?;
    for unpaired in size..count {
        long.make_largest_positive(unpaired, 0.0);
    }
    let [left, right] = if m < n { [short, long] } else { [long, short] };
    Ok(Decomposition { left, values, right })
}

fn through_bidiagonal<T: Scalar>(
    a: MatRef<T>,
    full: bool,
    threads: usize,
) -> Result<Triplets<T>, Failure> {
    let (m, n) = a.shape();
    let size = m.min(n);
    let par = scratch::parallelism(threads, m, n, size);
    let (mode, left_count, right_count) =
        if full { (ComputeSvdVectors::Full, m, n) } else { (ComputeSvdVectors::Thin, size, size) };
    let request = svd::svd_scratch::<T>(m, n, mode, mode, par, Default::default());
    let mut left = Basis { entries: scratch::zeros(m * left_count)?, length: m };
    let mut right = Basis { entries: scratch::zeros(n * right_count)?, length: n };
    let mut values = scratch::zeros::<T>(size)?;
    svd::svd(
        a,
        ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
        Some(by_columns(&mut left.entries, m)),
        Some(by_columns(&mut right.entries, n)),
        par,
        MemStack::new(&mut scratch::for_faer(request)?),
        Default::default(),
    )
    .map_err(|_| Failure::NoConvergence)?;
    let values = entries::converted(&values)?;
    let [mut short, mut long] = if m < n { [left, right] } else { [right, left] };
    basis::make_canonical(&values, &mut short, Some(&mut long));
    Ok((values, [short, long]))
}
