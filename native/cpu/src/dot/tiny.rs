//! Many short rows times one tiny matrix, as when points or pixels are transformed. With the sizes
//! known, the compiler spreads the rows over a vector's lanes, where a panel would fill only a few.

use std::ops::{Range, RangeInclusive};

use tenrec_core::{Array, DType, Result};

use super::product::{A, B, Product, step};
use super::vector::Number;
use crate::element::by_float;
use crate::simd::vectorized;
use crate::workers::{Shared, Workers};

const DEPTHS: RangeInclusive<usize> = 2..=4;
const MOST_COLS: usize = 4;
const FEWEST_ROWS: usize = 64;
const NANOS_PER_BYTE: f64 = 0.04;

pub fn suits(product: &Product) -> bool {
    let &Product { a, b, m, k, n, .. } = product;
    let is_plain = product.batch.is_empty()
        && [&product.rows, &product.depth, &product.cols].iter().all(|dims| dims.len() <= 1);
    DEPTHS.contains(&k)
        && n <= MOST_COLS
        && m >= FEWEST_ROWS
        && matches!((a.dtype, b.dtype), (DType::F32, DType::F32) | (DType::F64, DType::F64))
        && is_plain
        && (step(&product.rows, A), step(&product.depth, A)) == (k as isize, 1)
}

/// # Safety
/// The product [`suits`], and `out` is a row-major array of its shape that nothing else uses.
pub unsafe fn run(workers: &Workers, product: &Product, out: &Array) -> Result<()> {
    let &Product { m, k, n, .. } = product;
    let kernels =
        by_float!(out.dtype(), T => [of_depth::<T, 2>, of_depth::<T, 3>, of_depth::<T, 4>]);
    let (kernel, to) = (kernels[k - 2](n), Shared::new(out.address()));
    workers.ranges(m, (m * (k + n) * out.dtype().width()) as f64 * NANOS_PER_BYTE, |rows| {
        // SAFETY: the kernel is for this product, and tasks have different rows.
        unsafe { kernel(product, rows, to.get()) };
        Ok(())
    })
}

fn of_depth<T: Number, const K: usize>(n: usize) -> unsafe fn(&Product, Range<usize>, *mut u8) {
    [transform::<T, K, 1>, transform::<T, K, 2>, transform::<T, K, 3>, transform::<T, K, 4>][n - 1]
}

/// # Safety
/// As for [`run`], for these rows of a product of these sizes.
unsafe fn transform<T: Number, const K: usize, const N: usize>(
    product: &Product,
    rows: Range<usize>,
    out: *mut u8,
) {
    let (down, across) = (step(&product.depth, B), step(&product.cols, B));
    // SAFETY: passed on from the caller; the rows of A adjoin.
    let (b, from, to): ([[T; N]; K], _, _) = unsafe {
        let entry =
            |k: usize, j: usize| *product.b.at(k as isize * down + j as isize * across).start();
        (
            std::array::from_fn(|k| std::array::from_fn(|j| entry(k, j))),
            std::slice::from_raw_parts(product.a.start::<[T; K]>().add(rows.start), rows.len()),
            std::slice::from_raw_parts_mut(out.cast::<[T; N]>().add(rows.start), rows.len()),
        )
    };
    vectorized(
        #[inline(always)]
        move |level| {
            for (to, row) in to.iter_mut().zip(from) {
                let mut sums = [T::zero(); N];
                for k in 0..K {
                    (0..N).for_each(|j| sums[j] = level.mul_add(row[k], b[k][j], sums[j]));
                }
                *to = sums;
            }
        },
    );
}
