//! The SVD of a real matrix from the eigenvectors of its Gram matrix, which take a third as long.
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

use crate::basis::{Basis, REPEAT_TOLERANCE};
use crate::cholesky::cholesky;
use crate::entries::by_columns;
use crate::{Failure, eigh, scalar::Scalar, scratch};

/// Of the Gram matrix. The long vectors are then orthogonal to about a rounding.
const MOST_CONDITION: f64 = (1 << 28) as f64;
/// Squares that are nearer than this, beside the largest, may be those of a repeated value.
const LEAST_GAP: f64 = 16.0 * REPEAT_TOLERANCE;

/// The values, and the vectors of the short side and `count` of the long side, of a matrix with no
/// fewer rows than columns. `None` if they cannot be had accurately, or if a value may repeat.
pub fn decompose<T: Scalar>(
    tall: MatRef<T>,
    count: usize,
    threads: usize,
) -> Result<Option<(Vec<f64>, [Basis<T>; 2])>, Failure> {
    let (m, n) = tall.shape();
    let par = scratch::parallelism(threads, m, n, n);
    let mut gram = scratch::zeros(n * n)?;
    matmul(by_columns(&mut gram, n), Accum::Replace, tall.transpose(), tall, T::one(), par);
    if is_surely_too_singular(&gram, n, threads)? {
        return Ok(None);
    }
    let (mut values, short) = eigh::decompose(gram, n, true, threads)?;
    let may_repeat = values.windows(2).any(|pair| pair[0] - pair[1] <= LEAST_GAP * values[0]);
    if may_repeat || values[n - 1] * MOST_CONDITION < values[0] {
        return Ok(None);
    }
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

/// Takes far less time than the eigenvalues would. The largest of those is at least any entry.
fn is_surely_too_singular<T: Scalar>(
    gram: &[T],
    n: usize,
    threads: usize,
) -> Result<bool, Failure> {
    let largest = gram.iter().step_by(n + 1).fold(0.0, |most, entry| entry.magnitude().max(most));
    let mut shifted = scratch::collected(gram.iter().copied())?;
    shifted
        .iter_mut()
        .step_by(n + 1)
        .for_each(|entry| *entry -= T::from_real(largest / MOST_CONDITION));
    match cholesky(&shifted, n, &mut scratch::zeros(n * n)?, threads) {
        Err(Failure::NotPositiveDefinite) => Ok(true),
        outcome => outcome.map(|()| false),
    }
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
