//! The Cholesky factor.

use faer::MatMut;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};

use crate::{Failure, entries, scalar::Scalar, scratch};

/// A squared pivot within this many roundings of its diagonal entry is only noise.
const NOISE_ROUNDINGS: f64 = 2.0;
/// How much elimination may magnify that noise in a matrix that still counts as semidefinite.
const GROWTH: f64 = 64.0;

pub fn cholesky<T: Scalar, Work: Scalar>(
    a: &[T],
    n: usize,
    l: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    if !entries::all_finite(a) {
        entries::fill_with_nan([l]);
        return Ok(());
    }
    let mut columns = scratch::zeros::<Work>(n * n)?;
    entries::store(&mut columns, n, |j, i| if i >= j { a[i * n + j] } else { T::zero() });
    let definite = factor(&mut columns, n, threads)?;
    let noise = |k| (NOISE_ROUNDINGS * Work::EPSILON).sqrt() * T::magnitude(a[k * n + k]).sqrt();
    if !definite || !(0..n).all(|k| columns[k * n + k].magnitude() > noise(k)) {
        semidefinite(a, n, &mut columns)?;
        entries::store(l, n, |i, j| if i >= j { columns[i * n + j] } else { Work::zero() });
        return Ok(());
    }
    entries::store(l, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Greater => columns[j * n + i],
        std::cmp::Ordering::Equal => Work::from_real(columns[j * n + i].to_complex().re),
        std::cmp::Ordering::Less => Work::zero(),
    });
    Ok(())
}

/// Factors into the lower triangle of `rows`, with a column of zeros for each pivot that is only
/// noise. A covariance of low rank has such pivots, and Nx draws samples from one.
fn semidefinite<T: Scalar, Work: Scalar>(
    a: &[T],
    n: usize,
    rows: &mut [Work],
) -> Result<(), Failure> {
    let error = NOISE_ROUNDINGS * T::EPSILON * (n as f64).sqrt();
    let size = |k: usize| a[k * n + k].magnitude().sqrt();
    for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let known = rows[i * n..][..j].iter().zip(&rows[j * n..]);
        let rest =
            known.fold(a[i * n + j].cast::<Work>(), |rest, (&x, y)| rest - x * y.conjugated());
        let (noise, real) = (error * size(i) * size(j), rest.to_complex().re);
        rows[i * n + j] = if i == j && real > noise {
            Work::from_real(real.sqrt())
        } else if i != j && !rows[j * n + j].is_zero() {
            rest.over(rows[j * n + j])
        } else if rest.magnitude() <= GROWTH * noise {
            Work::zero()
        } else {
            return Err(Failure::NotPositiveDefinite);
        };
    }
    Ok(())
}

/// Tells whether every pivot was positive.
fn factor<T: Scalar>(columns: &mut [T], n: usize, threads: usize) -> Result<bool, Failure> {
    let par = scratch::parallelism(threads, n, n, n);
    let mut memory = scratch::for_faer(cholesky_in_place_scratch::<T>(n, par, Default::default()))?;
    let matrix = MatMut::from_column_major_slice_mut(columns, n, n);
    let stack = MemStack::new(&mut memory);
    Ok(cholesky_in_place(matrix, Default::default(), par, stack, Default::default()).is_ok())
}
