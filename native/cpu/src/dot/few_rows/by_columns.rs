//! Where the columns of B are dense: each result is an inner product.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::Result;

use super::{Pair, interleaved};
use crate::dot::panel::Sums;
use crate::dot::product::{B, Product, parts, step};
use crate::dot::vector::{Element, Vector, by_element};
use crate::simd::{LINE_BYTES, prefetch};
use crate::workers::{Shared, Workers};

/// Columns of B that are read side by side. They are far apart, since memory delivers several long
/// runs faster than one. A single row leaves registers for more of them.
const COLS: usize = 4;
const COLS_FOR_ONE_ROW: usize = 8;
const AHEAD_BYTES: usize = 512;

/// How many rows of A meet the columns at once.
fn most_rows<V: Vector>() -> usize {
    if V::WIDEST > 2 { 6 } else { 3 }
}

/// # Safety
/// As for [`super::run`].
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Shared<u8>,
) -> Result<()> {
    let groups = product.n.div_ceil(COLS);
    let stride = step(&product.cols, B);
    let matrix_bytes = product.m * product.n * product.lane().width();
    let heads = if product.n >= 2 * COLS { interleaved(product, product.k) } else { 1 };
    workers.ranges(product.count() / heads * groups, product.nanos(depth.len()), |range| {
        let mut tasks = SmallVec::<[Task; 1]>::with_capacity(heads);
        for set in range.start / groups..range.end.div_ceil(groups) {
            tasks.clear();
            for matrix in set * heads..(set + 1) * heads {
                let start = out.get().wrapping_add(matrix * matrix_bytes);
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
        if let [task @ Self { rows: 1, .. }] = tasks
            && cols.len() >= COLS_FOR_ONE_ROW
        {
            let groups = 0..cols.len().div_ceil(COLS_FOR_ONE_ROW);
            // SAFETY: passed on from the caller.
            return unsafe { task.strip::<V, E, 1, COLS_FOR_ONE_ROW>(0, &cols, groups) };
        }
        let kernel = |rows| match rows {
            1 => Self::strip::<V, E, 1, COLS>,
            2 => Self::strip::<V, E, 2, COLS>,
            4 if const { V::WIDEST > 2 } => Self::strip::<V, E, 4, COLS>,
            5 if const { V::WIDEST > 2 } => Self::strip::<V, E, 5, COLS>,
            6 if const { V::WIDEST > 2 } => Self::strip::<V, E, 6, COLS>,
            _ => Self::strip::<V, E, 3, COLS>,
        };
        let (groups, rows) = (cols.len().div_ceil(COLS), tasks[0].rows);
        let together = if rows > most_rows::<V>() || tasks.len() > 1 { 1 } else { groups };
        for first in (0..groups).step_by(together) {
            for task in tasks {
                for strip in parts(0..rows, most_rows::<V>(), 1) {
                    // SAFETY: passed on from the caller.
                    unsafe {
                        kernel(strip.len())(task, strip.start, &cols, first..first + together)
                    };
                }
            }
        }
    }

    /// # Safety
    /// As for [`Task::run`].
    unsafe fn strip<
        V: Vector,
        E: Element<Number = V::Number>,
        const ROWS: usize,
        const COLS: usize,
    >(
        &self,
        first_row: usize,
        cols: &Range<usize>,
        groups: Range<usize>,
    ) {
        let &Self { depth, stride, adds, .. } = self;
        let out = Sums::<V::Number> { start: self.out.start.cast(), stride: self.out.stride };
        let (first, end, apart) = (cols.start, cols.end, cols.len().div_ceil(COLS));
        // Each of several strips fetches its share of the next columns, so memory is never idle.
        let ahead = if self.rows > most_rows::<V>() {
            (stride + (depth * first_row / self.rows) as isize) * size_of::<E>() as isize
        } else {
            AHEAD_BYTES as isize
        };
        let pace = (LINE_BYTES * ROWS).div_ceil(self.rows) as isize;
        let line = LINE_BYTES / size_of::<E>();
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
                        let mut ahead = ahead;
                        for k in (0..lines).step_by(line) {
                            b.iter().for_each(|b| prefetch(b.wrapping_byte_offset(ahead)));
                            ahead += pace;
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
                            for (four, sums) in
                                total.as_chunks_mut().0.iter_mut().zip(sums.as_chunks().0)
                            {
                                *four = V::sums(*sums);
                            }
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
unsafe fn accumulate<
    V: Vector,
    E: Element<Number = V::Number>,
    const ROWS: usize,
    const COLS: usize,
>(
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
