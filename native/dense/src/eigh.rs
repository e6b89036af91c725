//! The eigendecomposition of a Hermitian matrix, in Nx's order.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{ColMut, MatMut, MatRef};

use crate::basis::{self, Basis};
use crate::{Failure, entries, scalar::Scalar, scaling, scratch};

pub fn eigh<T: Scalar, Wide: Scalar>(
    a: &[T],
    n: usize,
    values: &mut [T],
    vectors: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    if n == 0 || !entries::all_finite(a) {
        entries::fill_with_nan([values, vectors]);
        return Ok(());
    }
    let (columns, scale) = scaling::normalised_columns::<T, Wide>(a, n, n)?;
    let (spectrum, basis) = decompose(columns, n, threads)?;
    entries::store(values, n, |_, k| spectrum[k] * scale);
    entries::store(vectors, n, |i, k| basis.at(k, i));
    Ok(())
}

fn decompose<T: Scalar>(
    mut columns: Vec<T>,
    n: usize,
    threads: usize,
) -> Result<(Vec<f64>, Basis<T>), Failure> {
    let par = scratch::parallelism(threads, n, n, n);
    let request =
        self_adjoint_evd_scratch::<T>(n, ComputeEigenvectors::Yes, par, Default::default());
    let mut ascending = scratch::zeros::<T>(n)?;
    let mut vectors = scratch::zeros(n * n)?;
    self_adjoint_evd(
        MatRef::from_column_major_slice(&columns, n, n),
        ColMut::from_slice_mut(&mut ascending).as_diagonal_mut(),
        Some(MatMut::from_column_major_slice_mut(&mut vectors, n, n)),
        par,
        MemStack::new(&mut scratch::for_faer(request)?),
        Default::default(),
    )
    .map_err(|_| Failure::NoConvergence)?;

    // The largest magnitude left is always at one end of an ascending list.
    let value = |k: usize| ascending[k].to_complex().re;
    let mut values = scratch::reserved(n)?;
    let (mut low, mut high) = (0, n);
    for column in columns.chunks_exact_mut(n) {
        let top_wins = value(high - 1) * (1.0 + basis::REPEAT_TOLERANCE) >= -value(low);
        let next = if top_wins { high - 1 } else { low };
        (low, high) = if top_wins { (low, high - 1) } else { (low + 1, high) };
        values.push(value(next));
        column.copy_from_slice(&vectors[next * n..][..n]);
    }
    let mut basis = Basis { entries: columns, length: n };
    basis::make_canonical(&values, &mut basis, None);
    Ok((values, basis))
}
