//! Products of bf16, two steps of the sums at a time. Such twins fill a word, so they are packed and
//! multiplied as one f32 would be, by an instruction that adds both their products in f32.

use tenrec_core::layout::Dim;
use tenrec_core::{Array, DType, Result};

use super::pack::Block;
use super::product::{A, B, Product, step};
use crate::simd::{multiplies_bf16, prefetch, vectorized};
use crate::survey::survey;
use crate::workers::Workers;

/// A product with a shorter side does not repay the look at its operands.
const SHORTEST_SIDE: usize = 32;
/// The instruction flushes subnormal numbers to zero. Where the operands' lowest biased exponents
/// add up to this, all products and sums are multiples of the least normal f32.
const LOWEST_EXPONENTS: u16 = 2 * (127 + 7) - 126;
/// The columns of B that fill a cache line.
const RUN: usize = 32;

/// Makes `product`, of `a` and `b`, one of twins, if that is quicker and loses nothing.
pub fn try_pairing(workers: &Workers, product: &mut Product, [a, b]: [&Array; 2]) -> Result<()> {
    let &mut Product { m, k, n, .. } = product;
    if [a.dtype(), b.dtype()] != [DType::BF16; 2] || m.min(k).min(n) < SHORTEST_SIDE {
        return Ok(());
    }
    let in_words = [A, B].map(|operand| lies_in_words(product, operand));
    let has_dense_rows = product.cols.len() == 1 && step(&product.cols, B) == 1;
    if !(multiplies_bf16() && in_words[A] && (in_words[B] || has_dense_rows)) {
        return Ok(());
    }
    let [of_a, of_b] = [lowest_exponent(workers, a)?, lowest_exponent(workers, b)?];
    if of_a.min(of_b) == 0 || of_a + of_b < LOWEST_EXPONENTS {
        return Ok(());
    }

    let Product { a, b, batch, rows, depth, cols, k, in_twins, .. } = product;
    let inner = depth.last_mut().expect("many steps");
    inner.strides.iter_mut().for_each(|stride| *stride *= 2);
    (inner.size, *k, *in_twins) = (inner.size / 2, *k / 2, true);
    for (which, operand) in [(A, a), (B, b)].into_iter().filter(|&(which, _)| in_words[which]) {
        operand.dtype = DType::F32;
        let dims = [&mut *batch, rows, depth, cols].into_iter().flatten();
        dims.for_each(|dim| dim.strides[which] /= 2);
    }
    Ok(())
}

/// Whether the operand's twins adjoin, and all start a word.
fn lies_in_words(product: &Product, operand: usize) -> bool {
    let Product { a, b, batch, rows, depth, cols, .. } = product;
    let (inner, outer) = depth.split_last().expect("many steps");
    let is_even = |dim: &Dim| dim.strides[operand] % 2 == 0;
    [a, b][operand].start::<f32>().is_aligned()
        && (inner.strides[operand], inner.size % 2) == (1, 0)
        && [&batch[..], rows, outer, cols].into_iter().flatten().all(is_even)
}

/// Of the elements that are not zero.
fn lowest_exponent(workers: &Workers, array: &Array) -> Result<u16> {
    // Magnitudes order as their bits do, and zero wraps round to the top.
    let of_run = |run: &[u16]| {
        vectorized(
            #[inline(always)]
            |_| run.iter().map(|bits| (bits << 1).wrapping_sub(1)).fold(u16::MAX, u16::min),
        )
    };
    Ok(survey(workers, array, u16::MAX, of_run, u16::min)?.saturating_add(1) >> 8)
}

/// As [`pack`](super::pack::pack), for a block with dense rows whose twins are `apart`. Columns are
/// padded to a multiple of [`RUN`].
///
/// # Safety
/// As for that, and `width` is a power of two, and no less than [`RUN`].
pub unsafe fn interleave(to: *mut u32, width: usize, block: Block, apart: isize) {
    let (Block { from, depth, across, .. }, cols) = (block, block.across.len());
    let row = |k: usize| from.at(depth[k.min(depth.len() - 1)] + across[0]).start::<u16>();
    vectorized(
        #[inline(always)]
        |_| {
            for k in 0..depth.len() {
                let (row, ahead) = (row(k), row(k + 2));
                for first in (0..cols).step_by(RUN) {
                    let within = first & (width - 1);
                    let place = (first - within) * depth.len() + k * width + within;
                    prefetch(ahead.wrapping_add(first));
                    prefetch(ahead.wrapping_offset(apart).wrapping_add(first));
                    // SAFETY: passed on from the caller.
                    unsafe {
                        let (low, high) = (row.add(first), row.offset(apart).add(first));
                        let join = |j| u32::from(*high.add(j)) << 16 | u32::from(*low.add(j));
                        let words = to.add(place).cast::<[u32; RUN]>();
                        if first + RUN <= cols {
                            *words = std::array::from_fn(join);
                        } else {
                            *words = [0; RUN];
                            (0..cols - first).for_each(|j| (*words)[j] = join(j));
                        }
                    }
                }
            }
        },
    );
}
