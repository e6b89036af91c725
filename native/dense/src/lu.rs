//! LU with partial pivoting.
//!
//! faer's own turns a zero pivot into NaN, whereas singular matrices must factor too.

use smallvec::SmallVec;

use crate::elimination::System;
use crate::{
    Failure, entries,
    scalar::Scalar,
    small::{self, INLINE},
};

pub struct Factors<'a, T> {
    pub n: usize,
    /// Row-major: U on and above the diagonal, L without its unit diagonal below.
    pub packed: &'a [T],
    /// Row `i` of the matrix is row `places[i]` of LU.
    pub places: SmallVec<[usize; INLINE]>,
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
    // The other two outputs are room to work in.
    let places = Factors::of(a, n, None, [l, u], threads)?.places;
    p.fill(zero);
    l.fill(zero);
    for (i, &place) in places.iter().enumerate() {
        let below = i * n..i * n + i;
        l[below.clone()].swap_with_slice(&mut u[below]);
        (l[i * n + i], p[i * n + place]) = (one, one);
    }
    Ok(())
}

impl<'a, T: Scalar> Factors<'a, T> {
    /// Those of `a`, once each row is multiplied by its scale. Both rooms are as large as it, and
    /// the second keeps them.
    #[inline(always)]
    pub fn of(
        a: &[T],
        n: usize,
        scales: Option<&[f64]>,
        [room, packed]: [&'a mut [T]; 2],
        threads: usize,
    ) -> Result<Self, Failure> {
        if n <= small::LARGEST {
            return Ok(small::factor(a, n, scales, packed));
        }
        Ok(System { a, b: &[], n, scales }.eliminate(room, &mut [], threads)?.factors(packed))
    }

    pub fn at(&self, row: usize, column: usize) -> T {
        self.packed[row * self.n + column]
    }
}
