//! A few rows times a tall matrix of short rows, as when the columns of a data set are weighted and
//! summed. The matrix is read as it lies, where panels of it would be mostly padding.

use std::ops::Range;

use tenrec_core::expr::Fold;
use tenrec_core::{Array, DType, Result};

use super::MOST_SECTIONS_BYTES;
use super::pack::GROUP;
use super::product::{A, B, Operand, Product, step};
use super::vector::{Vector, by_vector, widths};
use crate::element::by_float;
use crate::reduce;
use crate::walk::Walk;
use crate::workers::{Shared, Workers};

const MOST_ROWS: usize = 2;
/// More rows are taken in turn if that loads so few vectors, in all or for each step. Packing would take
/// longer, and twice as long for rows of under a [`GROUP`].
const FEW_VECTORS: usize = 512;
const FEW_FOR_EACH_STEP: usize = 8;
const FEWEST_STEPS: usize = 32;
/// Threads share sections of so many steps. Those are summed in blocks, which keeps them accurate.
const SECTION: usize = 16 * BLOCK;
const BLOCK: usize = 128;
/// How many running sums each result has, to keep the adders busy.
const TURNS: usize = 4;
const NANOS_PER_VECTOR: f64 = 0.8;

pub fn suits(product: &Product) -> bool {
    let &Product { a, b, m, k, n, .. } = product;
    matches!((a.dtype, b.dtype), (DType::F32, DType::F32) | (DType::F64, DType::F64))
        && k >= FEWEST_STEPS
        && (m <= MOST_ROWS || product.rows.len() == 1 && is_quicker_in_turn(product))
        && (2..widths(a.dtype)[1]).contains(&n)
        && (product.depth.len(), product.cols.len(), step(&product.cols, B)) == (1, 1, 1)
        && (k - 1) / SECTION <= MOST_SECTIONS_BYTES / a.dtype.width() / (product.count() * m * n)
}

fn is_quicker_in_turn(product: &Product) -> bool {
    let (&Product { m, k, n, .. }, [lanes, widest]) = (product, widths(product.lane()));
    let vectors = m * n.div_ceil(lanes);
    // Rows that lie far apart would not stay in the cache between turns.
    let is_compact = step(&product.depth, B).unsigned_abs() <= widest;
    vectors <= FEW_VECTORS / k
        || is_compact && vectors <= FEW_FOR_EACH_STEP * if n < GROUP { 2 } else { 1 }
}

pub fn sections(product: &Product) -> usize {
    product.k.div_ceil(SECTION)
}

/// The sums start from `zero`, whose sign shows where all the terms are negative zeros.
///
/// # Safety
/// The product [`suits`], and `out` is a row-major array of its shape that nothing else uses.
pub unsafe fn run(workers: &Workers, product: &Product, zero: f32, out: &Array) -> Result<()> {
    // SAFETY: passed on from the caller, and the sums have a row for each line of each section.
    unsafe {
        reduce::in_parts(workers, Fold::Sum, sections(product), out, |sums| {
            add_sections(workers, product, zero, &Shared::new(sums.address()))
        })
    }
}

/// # Safety
/// As for [`run`], with the results of each section one after another.
pub unsafe fn add_sections(
    workers: &Workers,
    product: &Product,
    zero: f32,
    sums: &Shared<u8>,
) -> Result<()> {
    let &Product { m, k, n, .. } = product;
    let (sections, lines, dtype) = (sections(product), product.count() * m, product.lane());
    let vectors = n.div_ceil(widths(dtype)[0]);
    let kernel = by_float!(dtype, T => by_vector!(V of T => [add::<V, 1>, add::<V, 2>, add::<V, 3>, add::<V, 4>][vectors - 1]));
    let nanos = (lines * vectors) as f64 * k as f64 * NANOS_PER_VECTOR;
    workers.ranges(sections * lines, nanos, |tasks| {
        let mut walk = Walk::new(&product.batch, 2, tasks.start % lines / m);
        for task in tasks {
            let (first, row) = (task / lines * SECTION, task % m);
            let a = product.a.at(walk.offsets[A] + row as isize * step(&product.rows, A));
            let b = product.b.at(walk.offsets[B]);
            // SAFETY: these are steps of the product, and each task has a row of the sums to itself.
            unsafe {
                kernel(
                    product,
                    [a, b],
                    zero,
                    first..k.min(first + SECTION),
                    sums.get().add(task * n * dtype.width()),
                )
            };
            if row + 1 == m {
                walk.advance();
            }
        }
        Ok(())
    })
}

/// Writes one row of sums over `steps`.
///
/// # Safety
/// The processor has the level of `V`, a row of B ends in the last of `N` vectors, and `to` has room for one.
unsafe fn add<V: Vector, const N: usize>(
    product: &Product,
    [a, b]: [Operand; 2],
    zero: f32,
    steps: Range<usize>,
    to: *mut u8,
) {
    let (a_step, b_step) = (step(&product.depth, A), step(&product.depth, B));
    let last_lanes = product.n - (N - 1) * V::LANES;
    let lanes = |i: usize| if i + 1 < N { V::LANES } else { last_lanes };
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            move |_| {
                let take = std::convert::identity(
                    #[inline(always)]
                    |sums: &mut [V; N], k: usize| {
                        let left = V::splat(*a.start::<V::Number>().offset(k as isize * a_step));
                        let row = b.start::<V::Number>().offset(k as isize * b_step);
                        for (i, sum) in sums.iter_mut().enumerate() {
                            *sum =
                                left.mul_add(V::load_first(row.add(i * V::LANES), lanes(i)), *sum);
                        }
                    },
                );
                let zeros = [V::splat(num_traits::cast(zero).expect("a zero")); N];
                let mut totals = zeros;
                for start in steps.clone().step_by(BLOCK) {
                    let (mut sums, end) = ([zeros; TURNS], steps.end.min(start + BLOCK));
                    let whole = end - (end - start) % TURNS;
                    for first in (start..whole).step_by(TURNS) {
                        for (turn, sums) in sums.iter_mut().enumerate() {
                            take(sums, first + turn);
                        }
                    }
                    for k in whole..end {
                        take(&mut sums[0], k);
                    }
                    let [w, x, y, z] = sums;
                    for (i, total) in totals.iter_mut().enumerate() {
                        *total = total.add(w[i].add(x[i]).add(y[i].add(z[i])));
                    }
                }
                for (i, total) in totals.into_iter().enumerate() {
                    total.store_first(to.cast::<V::Number>().add(i * V::LANES), lanes(i));
                }
            },
        );
    }
}
