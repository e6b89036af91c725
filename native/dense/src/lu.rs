//! LU with partial pivoting.
//!
//! faer's own turns a zero pivot into NaN, whereas singular matrices must factor too.

use crate::elimination::System;
use crate::{Failure, entries, scalar::Scalar, scratch};

pub struct Factors<'a, T> {
    pub n: usize,
    /// Row-major: U on and above the diagonal, L without its unit diagonal below.
    pub packed: &'a [T],
    /// Row `i` of the matrix is row `places[i]` of LU.
    pub places: Vec<usize>,
    pub odd_permutation: bool,
}

pub fn lu<T: Scalar>(
    a: &[T],
    n: usize,
    [p, l, u]: [&mut [T]; 3],
    threads: usize,
) -> Result<(), Failure> {
    let (zero, one) = (T::zero(), T::one());
    if !entries::all_finite(a) {
        // P stays a permutation, because Nx may store it as integers.
        entries::store(p, n, |i, j| if i == j { one } else { zero });
        entries::fill_with_nan([l, u]);
        return Ok(());
    }
    let mut a = entries::converted(a)?;
    let Factors { packed, places, .. } = Factors::<T>::in_place(&mut a, n, None, threads)?;
    entries::store(p, n, |i, j| if places[i] == j { one } else { zero });
    entries::store(u, n, |i, j| if i <= j { packed[i * n + j] } else { zero });
    entries::store(l, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Greater => packed[i * n + j],
        std::cmp::Ordering::Equal => one,
        std::cmp::Ordering::Less => zero,
    });
    Ok(())
}

impl<'a, T: Scalar> Factors<'a, T> {
    /// Replaces `a` with its factors, once each row is multiplied by its scale.
    pub fn in_place(
        a: &'a mut [T],
        n: usize,
        scales: Option<&[f64]>,
        threads: usize,
    ) -> Result<Self, Failure> {
        let mut room = scratch::zeros(n * n)?;
        let eliminated = System { a, b: &[], n, scales }.eliminate(&mut room, &mut [], threads)?;
        eliminated.factors(a)
    }

    pub fn at(&self, row: usize, column: usize) -> T {
        self.packed[row * self.n + column]
    }
}
