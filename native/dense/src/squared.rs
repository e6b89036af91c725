//! The SVD of a real matrix from the eigenvectors of its Gram matrix, which takes half as long.
//!
//! That squares the condition number. Single precision can spare as much of double, up to a limit.

use faer::dyn_stack::MemStack;
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
};
use faer::linalg::matmul::matmul;
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColRef, Conj, MatMut, MatRef, Par};

use crate::basis::Basis;
use crate::cholesky::definite_factor;
use crate::eigh::{self, Method};
use crate::entries::by_columns;
use crate::svd::Triplets;
use crate::{Failure, scalar::Scalar, scratch};

/// The Gram matrix's largest value over the least gap between two, or to zero. The vectors of both
/// sides then err by about a rounding of single precision.
const MOST_CONDITION: f64 = (1 << 28) as f64;

/// For a matrix with no fewer rows than columns, with `count` vectors on its long side. `None` if they
/// cannot be had accurately, or if values nearly repeat.
pub fn decompose<T: Scalar>(
    tall: MatRef<T>,
    count: usize,
    threads: usize,
) -> Result<Option<Triplets<T>>, Failure> {
    let (m, n) = tall.shape();
    let par = scratch::parallelism(threads, m, n, n);
    let mut gram = scratch::zeros(n * n)?;
    matmul(by_columns(&mut gram, n), Accum::Replace, tall.transpose(), tall, T::one(), par);
    if is_surely_too_singular(&gram, n, threads)? {
        return Ok(None);
    }
    let method = Method::Bisection { small_error: MOST_CONDITION * f64::EPSILON };
    let Some((mut values, short)) = eigh::decompose(gram, n, &[method], threads)? else {
        return Ok(None);
    };
    let mut long = Basis { entries: scratch::zeros(m * count)?, length: m };
    let (paired, unpaired) = long.entries.split_at_mut(m * n);
    let right = MatRef::from_column_major_slice(&short.entries, n, n);
    matmul(by_columns(paired, m), Accum::Replace, tall, right, T::one(), par);
    for (vector, value) in paired.chunks_exact_mut(m).zip(&mut values) {
        *value = T::from_real_impl(&ColRef::from_slice(vector).norm_l2()).magnitude();
        let share = value.recip();
        vector.iter_mut().for_each(|entry| *entry = entry.times(share));
    }
    if count > n {
        complete(paired, by_columns(unpaired, m), par)?;
    }
    Ok(Some((values, [short, long])))
}

/// Takes far less time than the eigenvalues would.
fn is_surely_too_singular<T: Scalar>(
    gram: &[T],
    n: usize,
    threads: usize,
) -> Result<bool, Failure> {
    let largest = nearly_largest_value(gram, n);
    let mut shifted = scratch::collected(gram.iter().copied())?;
    shifted
        .iter_mut()
        .step_by(n + 1)
        .for_each(|entry| *entry -= T::from_real(largest / MOST_CONDITION));
    Ok(definite_factor(&shifted, n, threads)?.is_none())
}

/// Never more than the largest eigenvalue: one step of the power method, from the likeliest column.
fn nearly_largest_value<T: Scalar>(gram: &[T], n: usize) -> f64 {
    let diagonal = |i: &usize| gram[i * (n + 1)].magnitude();
    let likeliest = (0..n).max_by(|i, j| diagonal(i).total_cmp(&diagonal(j))).unwrap_or(0);
    let start = &gram[likeliest * n..][..n];
    let along = |column: &[T]| {
        column.iter().zip(start).map(|(&a, &b)| (a * b).to_complex().re).sum::<f64>()
    };
    (gram.chunks_exact(n).map(|column| along(column).powi(2)).sum::<f64>() / along(start)).sqrt()
}

/// Fills `rest`, which is zero, with orthonormal columns at right angles to those `known`.
fn complete<T: Scalar>(known: &[T], mut rest: MatMut<T>, par: Par) -> Result<(), Failure> {
    let (m, n) = (rest.nrows(), known.len() / rest.nrows());
    let width = recommended_block_size::<T>(m, n);
    let (mut vectors, mut coefficients) =
        (scratch::collected(known.iter().copied())?, scratch::zeros(width * n)?);
    let (mut vectors, mut coefficients) =
        (by_columns(&mut vectors, m), by_columns(&mut coefficients, width));
    let request = qr_in_place_scratch::<T>(m, n, width, par, Default::default());
    let mut room = scratch::for_faer(request.or(reflect_scratch::<T>(m, width, m - n)))?;
    let stack = MemStack::new(&mut room);
    qr_in_place(vectors.rb_mut(), coefficients.rb_mut(), par, stack, Default::default());
    (0..m - n).for_each(|k| rest[(n + k, k)] = T::one());
    reflect(vectors.rb(), coefficients.rb(), Conj::No, rest, par, stack);
    Ok(())
}
