//! The Cholesky factor.

use faer::MatMut;
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};

use crate::{Failure, entries, scalar::Scalar, scratch};

/// A squared pivot within this many roundings of its diagonal entry is only noise.
const NOISE_ROUNDINGS: f64 = 2.0;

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
    factor(&mut columns, n, threads)?;
    let noise = |k| (NOISE_ROUNDINGS * Work::EPSILON).sqrt() * T::magnitude(a[k * n + k]).sqrt();
    if !(0..n).all(|k| columns[k * n + k].magnitude() > noise(k)) {
        return Err(Failure::NotPositiveDefinite);
    }
    entries::store(l, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Greater => columns[j * n + i],
        std::cmp::Ordering::Equal => Work::from_real(columns[j * n + i].to_complex().re),
        std::cmp::Ordering::Less => Work::zero(),
    });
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
