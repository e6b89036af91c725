//! The Cholesky factor.

use std::cmp::Ordering;

use faer::MatMut;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};

use crate::{Failure, entries, scalar::Scalar, scratch};

/// A squared pivot within this many roundings of its diagonal entry is only noise.
const NOISE_ROUNDINGS: f64 = 2.0;

pub fn cholesky<T: Scalar>(a: &[T], n: usize, l: &mut [T], threads: usize) -> Result<(), Failure> {
    if !entries::all_finite(a) {
        entries::fill_with_nan([l]);
        return Ok(());
    }
    l.copy_from_slice(a);
    entries::transpose_square(l, n);
    factor(l, n, threads)?;
    entries::transpose_square(l, n);
    for (k, row) in l.chunks_exact_mut(n.max(1)).enumerate() {
        let noise = (NOISE_ROUNDINGS * T::EPSILON).sqrt() * a[k * n + k].magnitude().sqrt();
        if row[k].magnitude().partial_cmp(&noise) != Some(Ordering::Greater) {
            return Err(Failure::NotPositiveDefinite);
        }
        row[k] = T::from_real(row[k].to_complex().re);
        row[k + 1..].fill(T::zero());
    }
    Ok(())
}

/// The same, computed in `Wide`.
pub fn widened<T: Scalar, Wide: Scalar>(
    a: &[T],
    n: usize,
    l: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    let mut wide = scratch::zeros::<Wide>(n * n)?;
    cholesky(&entries::converted(a)?, n, &mut wide, threads)?;
    entries::store(l, n, |i, j| wide[i * n + j]);
    Ok(())
}

fn factor<T: Scalar>(columns: &mut [T], n: usize, threads: usize) -> Result<(), Failure> {
    let par = scratch::parallelism(threads, n, n, n);
    let mut memory = scratch::for_faer(cholesky_in_place_scratch::<T>(n, par, Default::default()))?;
    let matrix = MatMut::from_column_major_slice_mut(columns, n, n);
    let stack = MemStack::new(&mut memory);
    cholesky_in_place(matrix, Default::default(), par, stack, Default::default())
        .map(drop)
        .map_err(|_| Failure::NotPositiveDefinite)
}

/// The lower factor, or `None` unless the matrix is finite and positive definite.
pub fn definite_factor<T: Scalar>(
    matrix: &[T],
    n: usize,
    threads: usize,
) -> Result<Option<Vec<T>>, Failure> {
    let mut lower = scratch::zeros(n * n)?;
    match cholesky(matrix, n, &mut lower, threads) {
        Err(Failure::NotPositiveDefinite) => Ok(None),
        outcome => outcome.map(|()| entries::all_finite(&lower).then_some(lower)),
    }
}
