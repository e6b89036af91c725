//! Products with so few rows that reading B is all the work. B is streamed once, as it lies.

use std::ops::Range;

use tenrec_core::{Array, DType, Result};

use super::blocked;
use super::panel::{self, MOST_ROWS, Panels, Sums};
use super::product::{A, B, Operand, Product, parts, step, tabulate};
use super::vector::{Element, Vector, by_element, by_vector};
use crate::scratch::Scratch;
use crate::simd::prefetch;
use crate::workers::{Shared, Workers};

const FEW: usize = 16;
/// Columns of B that are read side by side when each lies in one piece.
const SIDE_BY_SIDE: usize = 4;
/// Results that are updated in turn while the rows of B go by.
const OPEN_SUMS: usize = 4096;

fn has_dense_columns(product: &Product) -> bool {
    step(&product.depth, B) == 1 && product.k >= 16
}

pub fn suits(product: &Product) -> bool {
    let dense_rows = step(&product.cols, B) == 1 && product.n >= 16;
    product.m <= FEW
        && product.depth.len() == 1
        && product.cols.len() == 1
        && (dense_rows || has_dense_columns(product))
}

/// Adds the steps in `depth` to `out`, or starts it if they are the first.
///
/// # Safety
/// The product [`suits`], and `out` is a row-major array of its shape that nothing else uses.
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Array,
) -> Result<()> {
    let by_columns = has_dense_columns(product);
    let unit = if by_columns { SIDE_BY_SIDE } else { by_vector!(V => V::LANES * V::WIDEST) };
    let units = if by_columns { product.n.div_ceil(unit) } else { product.n / unit };
    let nanos = product.nanos(depth.len(), product.n);
    let results = Shared::new(out.address().cast::<f32>());
    // Rows of B are cut as little as possible, because memory is read fastest in long runs.
    let pieces =
        (units * unit * product.m).div_ceil(OPEN_SUMS).next_multiple_of(workers.threads_for(nanos));
    let pieces = if by_columns {
        units
    } else if product.count() > 1 {
        (units * unit * product.m).div_ceil(OPEN_SUMS)
    } else {
        pieces.min(units)
    };
    workers.ranges(product.count() * pieces, nanos, |tasks| {
        let mut copy = None;
        for matrix in tasks.start / pieces..tasks.end.div_ceil(pieces) {
            let (a, b) = product.matrices(matrix);
            let task = Task {
                product,
                // SAFETY: the steps are part of the product.
                a: unsafe { dense_rows(product, a, depth.clone(), &mut copy) }?,
                b: b.at(depth.start as isize * step(&product.depth, B)),
                depth: depth.len(),
                adds: depth.start > 0,
                out: Sums { start: results.get(), stride: product.n }.at(matrix * product.m, 0),
            };
            let own = tasks.start.saturating_sub(matrix * pieces)
                ..pieces.min(tasks.end - matrix * pieces);
            let edge = |piece: usize| product.n.min(units * piece / pieces * unit);
            // SAFETY: tasks cover different results.
            by_vector!(V => by_element!(b.dtype, E => unsafe {
                if by_columns {
                    task.by_columns::<V, E>(edge(own.start)..edge(own.end));
                } else {
                    own.for_each(|piece| task.by_rows::<V, E>(edge(piece)..edge(piece + 1)));
                }
            }));
        }
        Ok(())
    })?;
    if units * unit >= product.n {
        return Ok(());
    }
    // SAFETY: passed on from the caller.
    unsafe { blocked::run(workers, product, units * unit..product.n, depth, None, out) }
}

/// Each row of `a` over `depth` as adjoining f32, copied if need be.
///
/// # Safety
/// `a` is one of the product's matrices.
unsafe fn dense_rows(
    product: &Product,
    a: Operand,
    depth: Range<usize>,
    copy: &mut Option<Scratch>,
) -> Result<[*const f32; FEW]> {
    let (mut offsets, stride) = ([0; FEW], step(&product.depth, A));
    tabulate(&product.rows, A, 0, &mut offsets[..product.m]);
    let rows = offsets.map(|offset| a.at(offset + depth.start as isize * stride));
    if a.dtype == DType::F32 && stride == 1 {
        return Ok(rows.map(Operand::start));
    }
    let scratch = match copy {
        Some(scratch) => scratch,
        None => copy.insert(Scratch::new(product.m * depth.len() * size_of::<f32>())?),
    };
    let start = scratch.address::<f32>();
    let copies: [_; FEW] = std::array::from_fn(|row| start.wrapping_add(row * depth.len()));
    for (row, to) in rows.iter().zip(copies).take(product.m) {
        // SAFETY: the row has these steps, and the scratch has room for them.
        by_element!(a.dtype, E => (0..depth.len()).for_each(|k| unsafe {
            *to.add(k) = (*row.start::<E>().offset(k as isize * stride)).single();
        }));
    }
    Ok(copies.map(<*mut f32>::cast_const))
}

struct Task<'a> {
    product: &'a Product,
    a: [*const f32; FEW],
    b: Operand,
    depth: usize,
    adds: bool,
    out: Sums,
}

impl Task<'_> {
    /// Adds a few rows of B at a time to all the results.
    ///
    /// # Safety
    /// The processor has the level of `V`, and `cols` are whole panels that are this task's alone.
    unsafe fn by_rows<V: Vector, E: Element>(&self, cols: Range<usize>) {
        let (width, b_step) = (V::LANES * V::WIDEST, step(&self.product.depth, B));
        let steps: [isize; 64] = std::array::from_fn(|i| i as isize);
        let together = if self.product.n <= 128 {
            64
        } else if self.product.m > 4 {
            16
        } else {
            8
        };
        for first in (0..self.depth).step_by(together) {
            for strip in parts(0..self.product.m, MOST_ROWS, 1) {
                let sums = self.out.at(strip.start, cols.start);
                let panels = Panels {
                    a: std::array::from_fn(|i| self.a[(strip.start + i) % FEW].wrapping_add(first)),
                    depth: &steps[..together.min(self.depth - first)],
                    b: self.b.at(first as isize * b_step + cols.start as isize).start(),
                    b_step,
                    b_panel: width as isize,
                    b_ahead: together as isize * b_step,
                    count: cols.len() / width,
                    from: (self.adds || first > 0).then_some(sums),
                    to: sums,
                };
                // SAFETY: passed on from the caller.
                unsafe { panel::widest::<V, E>(strip.len())(&panels) };
            }
        }
    }

    /// Takes the inner products of rows of A with columns of B.
    ///
    /// # Safety
    /// The processor has the level of `V`, and `cols` are this task's alone.
    unsafe fn by_columns<V: Vector, E: Element>(&self, cols: Range<usize>) {
        for cols in
            parts(cols, if self.product.m > 3 { SIDE_BY_SIDE } else { usize::MAX }, SIDE_BY_SIDE)
        {
            for strip in parts(0..self.product.m, 3, 1) {
                let kernel =
                    [Self::inner::<V, E, 1>, Self::inner::<V, E, 2>, Self::inner::<V, E, 3>]
                        [strip.len() - 1];
                // SAFETY: passed on from the caller.
                unsafe { kernel(self, strip.start, cols.clone()) };
            }
        }
    }

    /// # Safety
    /// As for [`Task::by_columns`].
    unsafe fn inner<V: Vector, E: Element, const ROWS: usize>(
        &self,
        first_row: usize,
        cols: Range<usize>,
    ) {
        let (stride, whole) = (step(&self.product.cols, B), self.depth / V::LANES * V::LANES);
        let a: [*const f32; ROWS] = std::array::from_fn(|row| self.a[first_row + row]);
        // SAFETY: whole vectors stay inside the rows and columns, whose ends are read from copies.
        unsafe {
            V::enable(
                #[inline(always)]
                |_| {
                    let a_ends = a.map(|row| padded(row.add(whole), self.depth - whole));
                    for col in cols.clone().step_by(SIDE_BY_SIDE) {
                        let column = |i| {
                            self.b
                                .start::<E>()
                                .offset((cols.end - 1).min(col + i) as isize * stride)
                        };
                        let b: [*const E; SIDE_BY_SIDE] = std::array::from_fn(column);
                        let mut sums = [[V::splat(0.0); SIDE_BY_SIDE]; ROWS];
                        for k in (0..whole).step_by(V::LANES) {
                            b.iter().for_each(|b| {
                                prefetch(b.add(k).wrapping_offset(SIDE_BY_SIDE as isize * stride))
                            });
                            accumulate(&mut sums, a, b, k);
                        }
                        if whole < self.depth {
                            let b_ends =
                                b.map(|column| padded(column.add(whole), self.depth - whole));
                            accumulate(
                                &mut sums,
                                a_ends.each_ref().map(|a| a.as_ptr()),
                                b_ends.each_ref().map(|b| b.as_ptr()),
                                0,
                            );
                        }
                        for (row, sums) in sums.into_iter().enumerate() {
                            let to = self.out.at(first_row + row, col).start;
                            for (i, sum) in
                                V::sums(sums).into_iter().enumerate().take(cols.end - col)
                            {
                                *to.add(i) = if self.adds { *to.add(i) + sum } else { sum };
                            }
                        }
                    }
                },
            );
        }
    }
}

/// # Safety
/// `length` elements are readable, and they are fewer than the widest vector has.
#[inline(always)]
unsafe fn padded<E: Element>(from: *const E, length: usize) -> [E; 16] {
    let mut elements = [E::zeroed(); 16];
    if length > 0 {
        // SAFETY: passed on from the caller.
        unsafe { elements.as_mut_ptr().copy_from_nonoverlapping(from, length) };
    }
    elements
}

/// # Safety
/// As for a [`Vector`]'s methods, at `k`.
#[inline(always)]
unsafe fn accumulate<V: Vector, E: Element, const ROWS: usize>(
    sums: &mut [[V; SIDE_BY_SIDE]; ROWS],
    a: [*const f32; ROWS],
    b: [*const E; SIDE_BY_SIDE],
    k: usize,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        for (col, b) in b.into_iter().enumerate() {
            let right: V = E::load(b.add(k));
            for (sums, a) in sums.iter_mut().zip(a) {
                sums[col] = right.mul_add(f32::load(a.add(k)), sums[col]);
            }
        }
    }
}
