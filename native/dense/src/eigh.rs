//! The eigendecomposition of a Hermitian matrix, in Nx's order.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::tridiag::tridiag_in_place;
use faer::linalg::evd::{
    ComputeEigenvectors, self_adjoint_evd_scratch, tridiagonal_self_adjoint_evd,
};
use faer::linalg::householder::apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect;
use faer::linalg::qr::no_pivoting::factor::recommended_block_size;
use faer::linalg::temp_mat_zeroed;
use faer::mat::AsMatMut;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{ColMut, ColRef, Conj, MatMut, MatRef};

use crate::basis::{self, Basis};
use crate::{Failure, bisection, entries, scalar::Scalar, scaling, scratch};

/// Eigenvalues and their vectors.
type Pairs<T> = (Vec<f64>, Basis<T>);

/// For a tridiagonal matrix.
#[derive(Clone, Copy)]
pub enum Method {
    Bisection { small_error: f64 },
    General,
}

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
    let methods: &[_] = if bisection::suits::<T>(n) {
        &[Method::Bisection { small_error: bisection::MOST_MENDED_ERROR }, Method::General]
    } else {
        &[Method::General]
    };
    let (spectrum, basis) =
        decompose(columns, n, methods, threads)?.ok_or(Failure::NoConvergence)?;
    entries::store(values, n, |_, k| spectrum[k] * scale);
    entries::store(vectors, n, |i, k| basis.at(k, i));
    Ok(())
}

/// Gives the values by falling magnitude, or `None` if all the methods fail.
pub fn decompose<T: Scalar>(
    mut columns: Vec<T>,
    n: usize,
    methods: &[Method],
    threads: usize,
) -> Result<Option<Pairs<T>>, Failure> {
    let (mut ascending, mut vectors) = (scratch::zeros::<T>(n)?, scratch::zeros(n * n)?);
    if !through_tridiagonal(&columns, &mut ascending, &mut vectors, methods, threads)? {
        return Ok(None);
    }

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
    Ok(Some((values, basis)))
}

/// Gives the values in ascending order, by the first method that succeeds. Returns whether any did.
fn through_tridiagonal<T: Scalar>(
    columns: &[T],
    values: &mut [T],
    vectors: &mut [T],
    methods: &[Method],
    threads: usize,
) -> Result<bool, Failure> {
    let n = values.len();
    let par = scratch::parallelism(threads, n, n, n);
    let request =
        self_adjoint_evd_scratch::<T>(n, ComputeEigenvectors::Yes, par, Default::default());
    let mut room = scratch::for_faer(request)?;
    let (mut reduced, stack) = temp_mat_zeroed::<T, _, _>(n, n, MemStack::new(&mut room));
    let (mut coefficients, stack) =
        temp_mat_zeroed::<T, _, _>(recommended_block_size::<T>(n, n), n - 1, stack);
    let (mut reduced, mut coefficients) = (reduced.as_mat_mut(), coefficients.as_mat_mut());
    reduced.copy_from_triangular_lower(MatRef::from_column_major_slice(columns, n, n));
    tridiag_in_place(reduced.rb_mut(), coefficients.rb_mut(), par, stack, Default::default());

    let diagonal = scratch::collected((0..n).map(|i| reduced[(i, i)]))?;
    let beside = scratch::collected((1..n).map(|i| reduced[(i, i - 1)]))?;
    for &method in methods {
        let succeeded = match method {
            Method::Bisection { small_error } => bisection::decompose(
                [&diagonal, &beside],
                small_error,
                values,
                vectors,
                par.degree(),
            )?,
            Method::General => tridiagonal_self_adjoint_evd(
                ColRef::from_slice(&diagonal).as_diagonal(),
                ColRef::from_slice(&beside).as_diagonal(),
                ColMut::from_slice_mut(values).as_diagonal_mut(),
                Some(MatMut::from_column_major_slice_mut(vectors, n, n)),
                par,
                stack,
                Default::default(),
            )
            .is_ok(),
        };
        if succeeded {
            let vectors = MatMut::from_column_major_slice_mut(vectors, n, n).get_mut(1.., ..);
            reflect(
                reduced.rb().get(1.., ..n - 1),
                coefficients.rb(),
                Conj::No,
                vectors,
                par,
                stack,
            );
            return Ok(true);
        }
    }
    Ok(false)
}
