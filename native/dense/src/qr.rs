//! QR, with Nx's signs.

use crate::householder::Original;
use crate::{Failure, entries, reflections, scalar::Scalar, scaling, scratch, tall_qr};

/// How many entries of working memory [`crate::Dense::qr`] needs.
pub fn room_for_qr([m, n, inner]: [usize; 3]) -> usize {
    m * (n + inner) + inner
}

pub fn qr<T: Scalar, Wide: Scalar>(
    a: &[T],
    [m, n, inner]: [usize; 3],
    q: &mut [T],
    r: &mut [T],
    room: &mut [Wide],
    threads: usize,
) -> Result<(), Failure> {
    let threads = scratch::parallelism(threads, m, n, inner).degree();
    if tall_qr::suits::<T>([m, n, inner]) && tall_qr::factor(a, n, q, r, threads)? {
        return Ok(());
    }
    if !entries::all_finite(a) {
        entries::fill_with_nan([q, r]);
        return Ok(());
    }
    let (packed, room) = room.split_at_mut(m * n);
    let (basis, signs) = room.split_at_mut(m * inner);
    let (scale, ()) = scratch::both(
        threads,
        || scaling::normalise_columns(a, [m, n], packed),
        || {
            basis.fill(Wide::zero());
            (0..inner).for_each(|k| basis[k * m + k] = Wide::one());
        },
    );
    signs.fill(Wide::one());
    if !a.is_empty() {
        let original = Original { epsilon: T::EPSILON, scale, is_square: m == n };
        reflections::factor([packed, basis], m, &mut signs[..m.min(n)], original, threads)?;
    }
    // Adding zero clears the negative zeros that a change of sign leaves.
    let zero = Wide::zero();
    let of_r = |i: usize, j: usize| {
        if i <= j { (packed[j * m + i] * signs[i]).times(scale) + zero } else { zero }
    };
    scratch::both(
        threads,
        || entries::store(q, inner, |i, j| basis[j * m + i] * signs[j] + zero),
        || entries::store(r, n, of_r),
    );
    Ok(())
}
