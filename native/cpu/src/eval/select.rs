//! Primitives that pick each element from one of two arguments, by a mask.

use std::hint::select_unpredictable;

use bytemuck::Pod;

use super::loops::{Call, Primitive};
use crate::element::by_type;
use crate::simd::{LINE_BYTES, prefetch_run, vectorized};
use crate::streaming;

/// A streaming loop takes this many elements at a time, and fetches this many ahead.
const BLOCK: usize = 64;
const LEAD: usize = 1024;

/// For elements of `width`, and a mask of u8 or s32. A `streamed` one writes past the caches, and
/// [`streaming::finish`] must follow it.
pub fn primitive(mask_width: usize, width: usize, streamed: bool) -> Primitive {
    by_type!(width, T => match (mask_width, streamed) {
        (1, false) => in_cache::<u8, T>,
        (1, true) => past_the_caches::<u8, T>,
        (_, false) => in_cache::<i32, T>,
        (_, true) => past_the_caches::<i32, T>,
    }, { 4 => u32, 8 => u64, 16 => [u64; 2] })
}

#[inline(always)]
fn pick<M: Pod + PartialEq, T: Pod>(out: &mut [T], mask: &[M], a: &[T], b: &[T]) {
    for (((out, &mask), &a), &b) in out.iter_mut().zip(mask).zip(a).zip(b) {
        *out = select_unpredictable(mask != M::zeroed(), a, b);
    }
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn in_cache<M: Pod + PartialEq, T: Pod>(call: &Call) {
    vectorized(
        #[inline(always)]
        |_| {
            for row in 0..call.extent[0] {
                // SAFETY: passed on from the caller.
                unsafe {
                    pick::<M, T>(
                        call.out_row(row),
                        call.row(1, row),
                        call.row(2, row),
                        call.row(3, row),
                    )
                };
            }
        },
    );
}

/// # Safety
/// As for a [`Primitive`].
unsafe fn past_the_caches<M: Pod + PartialEq, T: Pod>(call: &Call) {
    vectorized(
        #[inline(always)]
        |level| {
            for row in 0..call.extent[0] {
                // SAFETY: passed on from the caller.
                let (out, mask, a, b) = unsafe {
                    (
                        call.out_row::<T>(row),
                        call.row::<M>(1, row),
                        call.row(2, row),
                        call.row(3, row),
                    )
                };
                let mut done = out.as_ptr().align_offset(LINE_BYTES).min(out.len());
                pick(&mut out[..done], mask, a, b);
                while let Some(to) = out[done..].first_chunk_mut::<BLOCK>() {
                    let mut picked = [T::zeroed(); BLOCK];
                    pick(&mut picked, block(mask, done), block(a, done), block(b, done));
                    // SAFETY: the block starts on a cache line, and is whole lines long.
                    unsafe { streaming::copy_lines(level, to.as_mut_ptr().cast(), &picked) };
                    done += BLOCK;
                }
                pick(&mut out[done..], &mask[done..], &a[done..], &b[done..]);
            }
        },
    );
}

/// The block from `first` on. A later one is fetched meanwhile.
#[inline(always)]
fn block<T>(row: &[T], first: usize) -> &[T] {
    prefetch_run(row.as_ptr().wrapping_add(first + LEAD), BLOCK);
    &row[first..first + BLOCK]
}
