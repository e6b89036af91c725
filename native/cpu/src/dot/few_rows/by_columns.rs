//! Where the columns of B are dense: each result is an inner product.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::{Array, Result};

use super::{Pair, interleaved};
use crate::dot::panel::Sums;
use crate::dot::product::{B, Product, parts, step};
use crate::dot::vector::{Element, Vector, by_element};
use crate::simd::prefetch;
use crate::workers::Workers;

/// Columns of B that are read side by side, and rows of A that they meet at once. The columns are
/// far apart, since memory delivers several long runs faster than one.
const COLS: usize = 4;
const MOST_ROWS: usize = 3;
const AHEAD_BYTES: usize = 512;

/// # Safety
/// As for [`super::run`].
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Array,
) -> Result<()> {
    let groups = product.n.div_ceil(COLS);
    let stride = step(&product.cols, B);
    let matrix_bytes = product.m * product.n * out.dtype().width();
    let heads = if product.n >= 2 * COLS { interleaved(product, product.k) } else { 1 };
    workers.ranges(product.count() / heads * groups, product.nanos(depth.len()), |range| {
        let mut tasks = SmallVec::<[Task; 1]>::with_capacity(heads);
        for set in range.start / groups..range.end.div_ceil(groups) {
            tasks.clear();
            for matrix in set * heads..(set + 1) * heads {
                let start = out.address().wrapping_add(matrix * matrix_bytes);
                tasks.push(Task {
                    pair: Pair::new(product, matrix, &depth)?,
                    rows: product.m,
                    depth: depth.len(),
                    stride,
                    adds: depth.start > 0,
                    out: Sums { start, stride: product.n },
                });
            }
            let edge = |task: usize| product.n.min(task.saturating_sub(set * groups) * COLS);
            let cols = edge(range.start)..edge(range.end);
            // SAFETY: ranges cover different results.
            by_element!(product.b.dtype, E, V => unsafe { Task::run::<V, E>(&tasks, cols) });
        }
        Ok(())
    })
}

struct Task {
    pair: Pair,
    rows: usize,
    depth: usize,
    /// Elements of B from one column to the next.
    stride: isize,
    adds: bool,
    out: Sums<u8>,
}

impl Task {
    /// # Safety
    /// The processor has the level of `V`, and nothing else uses these columns of the tasks' results.
    unsafe fn run<V: Vector, E: Element<Number = V::Number>>(tasks: &[Self], cols: Range<usize>) {
        let kernels = [Self::strip::<V, E, 1>, Self::strip::<V, E, 2>, Self::strip::<V, E, 3>];
        let (groups, rows) = (cols.len().div_ceil(COLS), tasks[0].rows);
        let together = if rows > MOST_ROWS || tasks.len() > 1 { 1 } else { groups };
        for first in (0..groups).step_by(together) {
            for task in tasks {
                for strip in parts(0..rows, MOST_ROWS, 1) {
                    // SAFETY: passed on from the caller.
                    unsafe {
                        kernels[strip.len() - 1](task, strip.start, &cols, first..first + together)
                    };
                }
            }
        }
    }

    /// # Safety
    /// As for [`Task::run`].
    unsafe fn strip<V: Vector, E: Element<Number = V::Number>, const ROWS: usize>(
        &self,
        first_row: usize,
        cols: &Range<usize>,
        groups: Range<usize>,
    ) {
        let &Self { depth, stride, adds, .. } = self;
        let out = Sums::<V::Number> { start: self.out.start.cast(), stride: self.out.stride };
        let (first, end, apart) = (cols.start, cols.end, cols.len().div_ceil(COLS));
        // Later strips find the columns in the cache, and have time to fetch the next.
        let ahead =
            if self.rows > MOST_ROWS { stride } else { (AHEAD_BYTES / size_of::<E>()) as isize };
        let line = 64 / size_of::<E>();
        let (lines, vectors) = (depth / line * line, depth / V::LANES * V::LANES);
        let a: [*const V::Number; ROWS] = std::array::from_fn(|row| {
            self.pair.a.cast::<V::Number>().wrapping_offset(self.pair.rows[first_row + row])
        });
        let start = self.pair.b.start::<E>();
        // SAFETY: only such lanes are read as are inside the rows and columns.
        unsafe {
            V::enable(
                #[inline(always)]
                move |_| {
                    for group in groups {
                        let col = |i: usize| first + group + i * apart;
                        let b: [*const E; COLS] = std::array::from_fn(|i| {
                            start.offset(col(i).min(end - 1) as isize * stride)
                        });
                        let mut sums = [[V::zero(); COLS]; ROWS];
                        for k in (0..lines).step_by(line) {
                            b.iter().for_each(|b| prefetch(b.add(k).wrapping_offset(ahead)));
                            for vector in 0..line / V::LANES {
                                accumulate(&mut sums, a, b, k + vector * V::LANES, V::LANES);
                            }
                        }
                        for k in (lines..vectors).step_by(V::LANES) {
                            accumulate(&mut sums, a, b, k, V::LANES);
                        }
                        if vectors < depth {
                            accumulate(&mut sums, a, b, vectors, depth - vectors);
                        }
                        let mut totals = [[num_traits::zero(); COLS]; ROWS];
                        for (total, sums) in totals.iter_mut().zip(sums) {
                            *total = V::sums(sums);
                        }
                        for (row, totals) in totals.iter().enumerate() {
                            for (i, &total) in
                                totals.iter().enumerate().filter(|&(i, _)| col(i) < end)
                            {
                                let to = out.at(first_row + row, col(i)).start;
                                *to = if adds { *to + total } else { total };
                            }
                        }
                    }
                },
            );
        }
    }
}

/// # Safety
/// As for a [`Vector`]'s methods, for so many lanes at `k`.
#[inline(always)]
unsafe fn accumulate<V: Vector, E: Element<Number = V::Number>, const ROWS: usize>(
    sums: &mut [[V; COLS]; ROWS],
    a: [*const V::Number; ROWS],
    b: [*const E; COLS],
    k: usize,
    lanes: usize,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        for (col, b) in b.into_iter().enumerate() {
            let right: V =
                if lanes == V::LANES { E::load(b.add(k)) } else { E::load_first(b.add(k), lanes) };
            for (sums, a) in sums.iter_mut().zip(a) {
                sums[col] = right.mul_add(V::load_first(a.add(k), lanes), sums[col]);
            }
        }
    }
}
