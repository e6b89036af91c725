//! Factors one narrow block of columns, by halves so that most work is matrix products.

use std::ops::Range;

use faer::reborrow::{Reborrow, ReborrowMut};

use crate::triangular::{self, Triangle};
use crate::{Failure, matmul::subtract_product, scalar::Scalar, scratch};

/// Up to this many columns are eliminated one at a time.
const PANEL_COLUMNS: usize = 16;

/// Replaces the row-major `values` with L and U. Returns, for each column in turn, the row that
/// was swapped with the diagonal's.
pub fn factor<T: Scalar>(values: &mut [T], width: usize) -> Result<Vec<usize>, Failure> {
    let height = values.len() / width;
    let mut panel = scratch::zeros(height * width.min(PANEL_COLUMNS))?;
    let mut block = Block { values, height, width, pivots: scratch::reserved(width)? };
    block.eliminate(0..width, &mut panel);
    Ok(block.pivots)
}

struct Block<'a, T> {
    values: &'a mut [T],
    height: usize,
    width: usize,
    pivots: Vec<usize>,
}

impl<T: Scalar> Block<'_, T> {
    fn eliminate(&mut self, columns: Range<usize>, panel: &mut [T]) {
        if columns.len() <= PANEL_COLUMNS {
            return crate::simd::vectorized(
                #[inline(always)]
                || self.eliminate_panel(columns, panel),
            );
        }
        let Range { start, end } = columns;
        let half = (columns.len() / 2).next_multiple_of(PANEL_COLUMNS);
        self.eliminate(start..start + half, panel);

        let matrix = triangular::row_major_mut(self.values, self.height, self.width);
        let (pivots, mut right, below, rest) =
            matrix.get_mut(start.., start..end).split_at_mut(half, half);
        triangular::by_halves(pivots.rb(), Triangle::UnitLower, right.rb_mut());
        subtract_product(rest, below.rb(), right.rb());

        self.eliminate(start + half..end, panel);
    }

    /// Works on a column-major copy, so that the inner loops run over contiguous memory.
    #[inline(always)]
    fn eliminate_panel(&mut self, columns: Range<usize>, panel: &mut [T]) {
        let (stride, start) = (self.width, columns.start);
        let (height, width) = (self.height - start, columns.len());
        let panel = &mut panel[..height * width];
        transpose(panel, height, &self.values[start * (stride + 1)..], stride, [height, width]);
        for j in 0..width {
            let pivot_row = j + first_largest(&panel[j * height..][j..height]);
            self.pivots.push(start + pivot_row);
            if pivot_row != j {
                panel.chunks_exact_mut(height).for_each(|column| column.swap(j, pivot_row));
                let (above, below) = self.values.split_at_mut((start + pivot_row) * stride);
                above[(start + j) * stride..][..stride].swap_with_slice(&mut below[..stride]);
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
        transpose(&mut self.values[start * (stride + 1)..], stride, panel, height, [width, height]);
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
