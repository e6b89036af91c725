//! A scatter onto a large copy, where each slab of the target has updates of its own. A slab is
//! copied and updated while it is in the cache, so the result goes to memory only once.

use std::ops::Range;

use tenrec_core::{Array, Result};

use super::moves::{Mover, Owner};
use super::space::{INDEXED, NANOS_PER_BYTE, Space};
use crate::grid::FAR_BYTES;
use crate::scratch::Scratch;
use crate::simd::vectorized;
use crate::streaming;
use crate::workers::{Shared, Workers};

/// Slabs are taken together up to this size.
const BATCH_BYTES: usize = 128 << 10;
/// One slab must fit the cache, and be done soon enough for a cancellation to be noticed.
const LARGEST_BYTES: usize = 256 << 10;
const LONGEST_NANOS: f64 = 1e6;

pub struct Slabs<'a> {
    space: &'a Space,
    /// The dim of the space that goes from slab to slab.
    axis: usize,
    count: usize,
    bytes: usize,
    from: Shared<u8>,
    to: Shared<u8>,
}

impl<'a> Slabs<'a> {
    /// `space` indexes `out`.
    pub fn find(space: &'a Space, original: &Array, out: &Array) -> Option<Self> {
        let (axis, dim) = space.dims().iter().enumerate().find(|(_, dim)| dim.size > 1)?;
        let (count, bytes) = (dim.size, dim.strides[INDEXED] as usize * out.dtype().width());
        let suits = out.bytes() >= FAR_BYTES
            && original.layout().is_row_major()
            && count * bytes == out.bytes()
            && bytes <= LARGEST_BYTES
            && (1.0..LONGEST_NANOS * count as f64).contains(&space.nanos());
        let [from, to] = [original, out].map(|array| Shared::new(array.address()));
        suits.then_some(Self { space, axis, count, bytes, from, to })
    }

    /// # Safety
    /// The arrays are alive, `mover` is for their type, and nothing else uses the output.
    pub unsafe fn scatter(&self, workers: &Workers, mover: Mover) -> Result<()> {
        let (total, together) = (self.count * self.bytes, (BATCH_BYTES / self.bytes).max(1));
        let streams = streaming::pays_for_copy(total);
        workers.ranges(self.count, self.space.nanos() + total as f64 * NANOS_PER_BYTE, |slabs| {
            let mut scratch = Scratch::new(if streams { together * self.bytes } else { 0 })?;
            let outcome = slabs.clone().step_by(together).try_for_each(|first| {
                let batch = first..slabs.end.min(first + together);
                let (to, bytes) =
                    (self.to.get().wrapping_add(first * self.bytes), batch.len() * self.bytes);
                // SAFETY: each batch is one task's, and the scratch fits it.
                unsafe {
                    self.make(batch, mover, if streams { scratch.address() } else { to })?;
                    if streams {
                        let next = self.from.get().wrapping_add(first * self.bytes + bytes);
                        vectorized(
                            #[inline(always)]
                            |level| streaming::copy_run(level, to, scratch.address(), bytes, next),
                        );
                    }
                }
                Ok(())
            });
            streaming::finish();
            outcome
        })
    }

    /// # Safety
    /// As for [`Slabs::scatter`], and `place` has room for these slabs.
    unsafe fn make(&self, slabs: Range<usize>, mover: Mover, place: *mut u8) -> Result<()> {
        let part = self.space.narrowed(self.axis, slabs.clone()).indexing(place);
        // SAFETY: indices that are in range stay within their slab.
        unsafe {
            let from = self.from.get().add(slabs.start * self.bytes);
            place.copy_from_nonoverlapping(from, slabs.len() * self.bytes);
            part.visit(0..part.blocks(), mover, Owner::SOLE)
        }
    }
}
