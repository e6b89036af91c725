//! Substitution on row-major right-hand sides.
//!
//! faer's own is scalar on that layout, and multiplies by reciprocals, which overflow for tiny
//! pivots and make integer systems inexact.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, RowMut};

use crate::{Failure, entries, matmul::subtract_product, scalar::Scalar, scratch};

/// Up to this many rows, substitution beats splitting into products.
const LEAF_ROWS: usize = 16;
/// A thread's share of the columns is at least this wide, so that products stay efficient.
const COLUMNS_PER_THREAD: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Triangle {
    UnitLower,
    Lower,
    Upper,
}

pub fn triangular_solve<T: Scalar>(
    a: &[T],
    b: &[T],
    n: usize,
    columns: usize,
    lower: bool,
    x: &mut [T],
    threads: usize,
) -> Result<(), Failure> {
    let triangle_row = |i: usize| &a[i * n..][if lower { 0..i + 1 } else { i..n }];
    if !(0..n).all(|i| entries::all_finite(triangle_row(i))) {
        entries::fill_with_nan([x]);
        return Ok(());
    }
    if (0..n).any(|i| a[i * n + i].is_zero()) {
        return Err(Failure::Singular);
    }
    x.copy_from_slice(b);
    substitute(
        MatRef::from_row_major_slice(a, n, n),
        if lower { Triangle::Lower } else { Triangle::Upper },
        row_major_mut(x, n, columns),
        threads,
    );
    Ok(())
}

pub fn row_major_mut<T>(values: &mut [T], rows: usize, columns: usize) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_mut(values, columns, rows).transpose_mut()
}

/// The entries of a contiguous row.
#[inline(always)]
pub fn entries_of<T>(row: RowMut<'_, T>) -> &mut [T] {
    row.try_as_row_major_mut().expect("rows are contiguous").as_slice_mut()
}

/// As [`by_halves`], with the columns shared among threads.
fn substitute<T: Scalar>(a: MatRef<T>, triangle: Triangle, x: MatMut<T>, threads: usize) {
    let (n, columns) = x.shape();
    let threads = scratch::parallelism(threads, n, n, columns).degree();
    let threads = threads.min(columns / COLUMNS_PER_THREAD);
    if threads > 1 {
        let half = threads / 2;
        let (left, right) = x.split_at_col_mut((columns * half / threads).next_multiple_of(16));
        rayon::join(
            || substitute(a, triangle, left, half),
            || substitute(a, triangle, right, threads - half),
        );
    } else if columns > 0 {
        by_halves(a, triangle, x);
    }
}

/// Solves in place. The rows of `x` are contiguous.
pub fn by_halves<T: Scalar>(a: MatRef<T>, triangle: Triangle, x: MatMut<T>) {
    let n = a.nrows();
    if n <= LEAF_ROWS {
        return crate::simd::vectorized(
            #[inline(always)]
            || by_rows(a, triangle, x),
        );
    }
    let half = (n / 2).next_multiple_of(LEAF_ROWS);
    let (top_left, top_right, bottom_left, bottom_right) = a.split_at(half, half);
    let (top, bottom) = x.split_at_row_mut(half);
    let ((first, mut solved), coupling, (second, mut rest)) = match triangle {
        Triangle::Upper => ((bottom_right, bottom), top_right, (top_left, top)),
        _ => ((top_left, top), bottom_left, (bottom_right, bottom)),
    };
    by_halves(first, triangle, solved.rb_mut());
    subtract_product(rest.rb_mut(), coupling, solved.rb());
    by_halves(second, triangle, rest);
}

#[inline(always)]
fn by_rows<T: Scalar>(a: MatRef<T>, triangle: Triangle, x: MatMut<T>) {
    let n = a.nrows();
    let mut rows: [&mut [T]; LEAF_ROWS] = Default::default();
    for (slot, row) in rows.iter_mut().zip(x.row_iter_mut()) {
        *slot = entries_of(row);
    }
    // The rows in the order in which they are solved.
    let (rows, a) =
        (&mut rows[..n], if triangle == Triangle::Upper { a.reverse_rows_and_cols() } else { a });
    if triangle == Triangle::Upper {
        rows.reverse();
    }
    let divides = triangle != Triangle::UnitLower;
    let done = in_strips::<T, 64>(a, divides, rows, 0);
    let done = in_strips::<T, 16>(a, divides, rows, done);
    in_strips::<T, 1>(a, divides, rows, done);
}

/// Solves against the lower triangle as many strips of `WIDTH` columns as there are from `first`
/// on, and returns where they end. A row of a strip stays in registers until it is solved.
#[inline(always)]
fn in_strips<T: Scalar, const WIDTH: usize>(
    a: MatRef<T>,
    divides: bool,
    rows: &mut [&mut [T]],
    first: usize,
) -> usize {
    let end = first + (rows.first().map_or(first, |row| row.len()) - first) / WIDTH * WIDTH;
    if end == first {
        return end;
    }
    let mut solved = [[T::zero(); WIDTH]; LEAF_ROWS];
    for start in (first..end).step_by(WIDTH) {
        for (i, row) in rows.iter_mut().enumerate() {
            let place = row[start..].first_chunk_mut::<WIDTH>().expect("a whole strip");
            let mut values = *place;
            for (j, earlier) in solved[..i].iter().enumerate() {
                subtract_multiple(&mut values, a[(i, j)], earlier);
            }
            if divides {
                divide(&mut values, a[(i, i)]);
            }
            (*place, solved[i]) = (values, values);
        }
    }
    end
}

#[inline(always)]
pub fn subtract_multiple<T: Scalar>(target: &mut [T], factor: T, source: &[T]) {
    for (target, &source) in target.iter_mut().zip(source) {
        *target -= factor * source;
    }
}

#[inline(always)]
pub fn divide<T: Scalar>(values: &mut [T], divisor: T) {
    for value in values {
        *value = value.over(divisor);
    }
}
