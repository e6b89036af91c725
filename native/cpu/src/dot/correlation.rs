//! One row by a few windows, as in the gradient of a depthwise kernel with channels first. The sums
//! are long and run along lines of pixels, which are read where they lie.

use std::ops::RangeInclusive;

use tenrec_core::layout::Dim;
use tenrec_core::{Array, DType, Result};

use super::product::{A, B, Product, tabulate};
use crate::simd::vectorized;
use crate::stencil::load;
use crate::walk::points;
use crate::workers::{Shared, Workers};

/// Results that share each reading of A.
const COLS: usize = 3;
const LINE: RangeInclusive<usize> = 4..=4096;
/// Lines are summed in blocks of about so many steps, which keeps the sums accurate.
const BLOCK: usize = 4096;
const MOST_LINES: usize = 128;
/// Bounds the time to notice a cancellation.
const MOST_STEPS: usize = 1 << 24;
const NANOS_PER_PRODUCT: f64 = 0.1;

/// With many columns for its lines, as in a convolution with one filter, vectors are better laid
/// across the columns.
pub fn suits(product: &Product) -> bool {
    let &Product { a, b, m, k, n, .. } = product;
    let [_, .., line] = &product.depth[..] else { return false };
    [a.dtype, b.dtype] == [DType::F32; 2]
        && m == 1
        && k <= MOST_STEPS
        && LINE.contains(&line.size)
        && n <= (k / 4).min(4 * line.size * line.size)
        && matches!(line.strides[..], [1, 1 | 2])
}

/// # Safety
/// The product [`suits`], and `out` is a row-major array of its shape that nothing else uses.
pub unsafe fn run(workers: &Workers, product: &Product, out: &Array) -> Result<()> {
    let (&Product { k, n, .. }, line) = (product, &product.depth[product.depth.len() - 1]);
    let add = match (line.size, line.strides[B]) {
        (16.., 1) => sums::<16, 1>,
        (16.., _) => sums::<16, 2>,
        (8.., 1) => sums::<8, 1>,
        (8.., _) => sums::<8, 2>,
        (_, 1) => sums::<4, 1>,
        _ => sums::<4, 2>,
    };
    let (groups, to) = (n.div_ceil(COLS), Shared::new(out.address().cast::<f32>()));
    let nanos = out.size() as f64 * k as f64 * NANOS_PER_PRODUCT;
    workers.ranges(product.count() * groups, nanos, |tasks| {
        for task in tasks {
            let (matrix, first) = (task / groups, task % groups * COLS);
            let ((a, b), count) = (product.matrices(matrix), COLS.min(n - first));
            let mut cols = [0; COLS];
            tabulate(&product.cols, B, first, &mut cols[..count]);
            // SAFETY: these are columns of B, as is its first, and the results are this task's alone.
            unsafe {
                let totals = add(&product.depth, a.start(), cols.map(|col| b.at(col).start()));
                to.get().add(matrix * n + first).copy_from_nonoverlapping(totals.as_ptr(), count);
            }
        }
        Ok(())
    })
}

/// # Safety
/// The row and the columns have the steps of `depth`. Its last dim has at least `N`, which adjoin in
/// the row and are `STEP` apart in the columns.
unsafe fn sums<const N: usize, const STEP: isize>(
    depth: &[Dim],
    a: *const f32,
    b: [*const f32; COLS],
) -> [f32; COLS] {
    let (Dim { size: length, .. }, outer) = depth.split_last().expect("a line");
    let (length, lines, together) = (*length, points(outer), MOST_LINES.min(BLOCK / length));
    // A line's last vector reaches back, and only these of its lanes are new.
    let are_new: [u32; N] =
        std::array::from_fn(|lane| if lane + length % N >= N { u32::MAX } else { 0 });
    let (mut totals, mut starts) = ([0.0; COLS], [[0; MOST_LINES]; 2]);
    for first in (0..lines).step_by(together) {
        let count = together.min(lines - first);
        [A, B]
            .into_iter()
            .for_each(|side| tabulate(outer, side, first, &mut starts[side][..count]));
        let block = vectorized(
            #[inline(always)]
            |level| {
                let mut sums = [[0.0; N]; COLS];
                for (&in_a, &in_b) in starts[A][..count].iter().zip(&starts[B]) {
                    let mut add = std::convert::identity(
                        #[inline(always)]
                        |at: usize, kept: [u32; N]| {
                            let masked =
                                |x: f32, lane: usize| f32::from_bits(x.to_bits() & kept[lane]);
                            // SAFETY: the line has `N` steps from `at` on.
                            let left = unsafe { load::<N, 1>(a.offset(in_a), at, 1) };
                            for (sums, b) in sums.iter_mut().zip(b) {
                                // SAFETY: as above.
                                let right = unsafe { load::<N, STEP>(b.offset(in_b), at, STEP) };
                                for i in 0..N {
                                    sums[i] = level.mul_add(
                                        masked(left[i], i),
                                        masked(right[i], i),
                                        sums[i],
                                    );
                                }
                            }
                        },
                    );
                    for vector in 0..length / N {
                        add(vector * N, [u32::MAX; N]);
                    }
                    if length % N > 0 {
                        add(length - N, are_new);
                    }
                }
                std::hint::black_box(sums)
            },
        );
        for (total, sums) in totals.iter_mut().zip(block) {
            *total += sums.into_iter().map(f64::from).sum::<f64>();
        }
    }
    totals.map(|total| total as f32)
}
