//! Elimination for matrices so small that cutting them into blocks would be most of the work.
//! It takes the same steps as one panel of [`crate::pivoting`] does.

use crate::lu::Factors;
use crate::scalar::Scalar;
use crate::triangular::{divide, subtract_multiple};

pub const LARGEST: usize = 16;
/// How many rows' scales or places need no allocation. More would be slow to move about.
pub const INLINE: usize = 8;

/// Evaluates `$body` with `$n` as a constant if it is one of the commonest sizes.
macro_rules! unrolled {
    ($n:ident => $body:expr) => {
        match $n {
            2 => {
                let $n = 2;
                $body
            }
            3 => {
                let $n = 3;
                $body
            }
            4 => {
                let $n = 4;
                $body
            }
            _ => $body,
        }
    };
}
pub(crate) use unrolled;

/// The factors of `a`, once each row is multiplied by its scale. `packed` is room for them.
#[inline(always)]
pub fn factor<'p, T: Scalar>(
    a: &[T],
    n: usize,
    scales: Option<&[f64]>,
    packed: &'p mut [T],
) -> Factors<'p, T> {
    let (mut rows, mut odd_permutation): ([usize; LARGEST], _) =
        (std::array::from_fn(|i| i), false);
    unrolled!(n => {
        let (a, packed) = (&a[..n * n], &mut packed[..n * n]);
        for i in 0..n {
            let scale = scales.map_or(1.0, |scales| scales[i]);
            for (to, from) in packed[i * n..][..n].iter_mut().zip(&a[i * n..]) {
                *to = from.times(scale);
            }
        }
        for k in 0..n {
            let size = |i: usize| packed[i * n + k].magnitude().to_bits();
            let largest = (k + 1..n).fold(k, |best, i| if size(i) > size(best) { i } else { best });
            // The shortest rows are quicker to swap with themselves than to branch on.
            if n <= 4 {
                (0..n).for_each(|j| packed.swap(k * n + j, largest * n + j));
            } else if let Ok([own, other]) = packed.get_disjoint_mut([k, largest].map(|i| i * n..(i + 1) * n)) {
                own.swap_with_slice(other);
            }
            rows.swap(k, largest);
            odd_permutation ^= largest != k;
            let (pivot, below) = packed[k * n..].split_at_mut(n);
            if pivot[k].is_zero() {
                continue;
            }
            for row in below.chunks_exact_mut(n) {
                let multiplier = row[k].over(pivot[k]);
                row[k] = multiplier;
                subtract_multiple(&mut row[k + 1..], multiplier, &pivot[k + 1..]);
            }
        }
    });
    let mut places = smallvec::smallvec![0; n];
    (0..n).for_each(|place| places[rows[place]] = place);
    Factors { n, packed, places, odd_permutation }
}

/// Solves for the rows of `b`, which have the `scales` that the matrix's had.
pub fn solve<T: Scalar>(factors: &Factors<T>, scales: &[f64], b: &[T], x: &mut [T]) {
    let n = factors.n;
    if x.len() == n {
        unrolled!(n => substitute(factors, [n, 1], scales, b, x))
    } else if !x.is_empty() {
        crate::simd::vectorized(
            #[inline(always)]
            || substitute(factors, [n, x.len() / n], scales, b, x),
        );
    }
}

#[inline(always)]
fn substitute<T: Scalar>(
    factors: &Factors<T>,
    [n, columns]: [usize; 2],
    scales: &[f64],
    b: &[T],
    x: &mut [T],
) {
    let (packed, x) = (&factors.packed[..n * n], &mut x[..n * columns]);
    for ((from, &place), &scale) in b.chunks_exact(columns).zip(&factors.places).zip(scales) {
        for (to, from) in x[place * columns..].iter_mut().zip(from) {
            *to = from.times(scale);
        }
    }
    for i in 0..n {
        let (solved, row) = x[..(i + 1) * columns].split_at_mut(i * columns);
        (0..i).for_each(|j| subtract_multiple(row, packed[i * n + j], &solved[j * columns..]));
    }
    for i in (0..n).rev() {
        let (row, solved) = x[i * columns..].split_at_mut(columns);
        for j in (i + 1..n).rev() {
            subtract_multiple(row, packed[i * n + j], &solved[(j - i - 1) * columns..]);
        }
        divide(row, packed[i * n + i]);
    }
}
