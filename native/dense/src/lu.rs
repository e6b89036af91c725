//! LU with partial pivoting, by halves of the columns so that most work is matrix products.
//!
//! faer's own turns a zero pivot into NaN, whereas singular matrices must factor too.

use std::ops::Range;

use faer::reborrow::{Reborrow, ReborrowMut};

use crate::triangular::{self, Triangle};
use crate::{Failure, entries, matmul::subtract_product, scalar::Scalar, scaling, scratch};

/// Up to this many columns are eliminated one at a time.
const PANEL_COLUMNS: usize = 16;

pub struct Factors<T> {
    pub n: usize,
    /// Row-major: U on and above the diagonal, L without its unit diagonal below.
    pub packed: Vec<T>,
    /// Row `i` of LU is row `origins[i]` of the matrix.
    pub origins: Vec<usize>,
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
    let Factors { packed, origins, .. } = Factors::<T>::new(entries::converted(a)?, n, threads)?;
    entries::store(p, n, |i, j| if origins[j] == i { one } else { zero });
    entries::store(u, n, |i, j| if i <= j { packed[i * n + j] } else { zero });
    entries::store(l, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Greater => packed[i * n + j],
        std::cmp::Ordering::Equal => one,
        std::cmp::Ordering::Less => zero,
    });
    Ok(())
}

impl<T: Scalar> Factors<T> {
    fn new(packed: Vec<T>, n: usize, threads: usize) -> Result<Self, Failure> {
        let origins = scratch::collected(0..n)?;
        let mut factors = Self { n, packed, origins, odd_permutation: false };
        if n > 0 {
            let mut panel = scratch::zeros(n * n.min(PANEL_COLUMNS))?;
            factors.eliminate(0..n, &mut panel, threads);
        }
        Ok(factors)
    }

    /// Factors `a` with each row multiplied by the returned power of two, so that the units
    /// of an equation cannot mislead the choice of pivots.
    pub fn equilibrated(
        mut a: Vec<T>,
        n: usize,
        threads: usize,
    ) -> Result<(Self, Vec<f64>), Failure> {
        let mut scales = scratch::zeros(n)?;
        crate::simd::vectorized(
            #[inline(always)]
            || {
                for (row, scale) in a.chunks_exact_mut(n.max(1)).zip(&mut scales) {
                    let factor = scaling::row_scale(row);
                    row.iter_mut().for_each(|value| *value = value.times(factor));
                    *scale = factor;
                }
            },
        );
        Ok((Self::new(a, n, threads)?, scales))
    }

    pub fn at(&self, row: usize, column: usize) -> T {
        self.packed[row * self.n + column]
    }

    fn eliminate(&mut self, columns: Range<usize>, panel: &mut [T], threads: usize) {
        if columns.len() <= PANEL_COLUMNS {
            return crate::simd::vectorized(
                #[inline(always)]
                || self.eliminate_panel(columns, panel),
            );
        }
        let Range { start, end } = columns;
        let half = (columns.len() / 2).next_multiple_of(PANEL_COLUMNS);
        self.eliminate(start..start + half, panel, threads);

        let matrix = triangular::row_major_mut(&mut self.packed, self.n, self.n);
        let (pivots, mut right, below, mut rest) =
            matrix.get_mut(start.., start..end).split_at_mut(half, half);
        triangular::substitute(pivots.rb(), &[Triangle::UnitLower], right.rb_mut(), threads);
        let par = scratch::parallelism(threads, rest.nrows(), half, rest.ncols());
        subtract_product(rest.rb_mut(), below.rb(), right.rb(), par);

        self.eliminate(start + half..end, panel, threads);
    }

    /// Works on a column-major copy, so that the inner loops run over contiguous memory.
    #[inline(always)]
    fn eliminate_panel(&mut self, columns: Range<usize>, panel: &mut [T]) {
        let (n, start) = (self.n, columns.start);
        let (height, width) = (n - start, columns.len());
        let panel = &mut panel[..height * width];
        transpose(panel, height, &self.packed[start * (n + 1)..], n, [height, width]);
        for j in 0..width {
            let pivot_row = j + first_largest(&panel[j * height..][j..height]);
            if pivot_row != j {
                panel.chunks_exact_mut(height).for_each(|column| column.swap(j, pivot_row));
                self.swap_rows(start + j, start + pivot_row);
            }
            let (column, later) = panel[j * height..].split_at_mut(height);
            let (pivot, multipliers) = (column[j], &mut column[j + 1..]);
            if pivot.is_zero() {
                continue;
            }
            triangular::divide(multipliers, pivot);
            for column in later.chunks_exact_mut(height) {
                let factor = column[j];
                triangular::subtract_multiple(&mut column[j + 1..], factor, multipliers);
            }
        }
        transpose(&mut self.packed[start * (n + 1)..], n, panel, height, [width, height]);
    }

    #[inline(always)]
    fn swap_rows(&mut self, upper: usize, lower: usize) {
        let n = self.n;
        let (above, below) = self.packed.split_at_mut(lower * n);
        above[upper * n..][..n].swap_with_slice(&mut below[..n]);
        self.origins.swap(upper, lower);
        self.odd_permutation ^= true;
    }
}

#[inline(always)]
fn first_largest<T: Scalar>(values: &[T]) -> usize {
    // Magnitudes order as their bits do, and integer reductions vectorise.
    let bits = |value: &T| value.magnitude().to_bits();
    let largest = values.iter().map(bits).fold(0, u64::max);
    let holds =
        |chunk: &[T; 16]| chunk.iter().fold(false, |any, value| any | (bits(value) == largest));
    let (chunks, _) = values.as_chunks();
    let mut first = 0;
    while first < chunks.len() && !holds(&chunks[first]) {
        first += 1;
    }
    16 * first + values[16 * first..].iter().position(|value| bits(value) == largest).unwrap_or(0)
}

/// Writes `from[i * from_stride + j]` to `to[j * to_stride + i]`, in squares that are moved as vectors.
#[inline(always)]
fn transpose<T: Scalar>(
    to: &mut [T],
    to_stride: usize,
    from: &[T],
    from_stride: usize,
    [rows, columns]: [usize; 2],
) {
    const SIDE: usize = 4;
    for i in (0..rows).step_by(SIDE) {
        for j in (0..columns).step_by(SIDE) {
            if i + SIDE <= rows && j + SIDE <= columns {
                let line = |d: usize| {
                    *from[(i + d) * from_stride + j..].first_chunk::<SIDE>().expect("a square")
                };
                let square = [line(0), line(1), line(2), line(3)];
                for d in 0..SIDE {
                    to[(j + d) * to_stride + i..][..SIDE].copy_from_slice(&[
                        square[0][d],
                        square[1][d],
                        square[2][d],
                        square[3][d],
                    ]);
                }
            } else {
                for (i, j) in (i..rows.min(i + SIDE))
                    .flat_map(|i| (j..columns.min(j + SIDE)).map(move |j| (i, j)))
                {
                    to[j * to_stride + i] = from[i * from_stride + j];
                }
            }
        }
    }
}
