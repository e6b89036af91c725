//! Counts from zero.

use tenrec_core::{Array, DType, Result};

use crate::workers::{Shared, Workers};

const NANOS_PER_BYTE: f64 = 0.04;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(workers: &Workers, out: &Array) -> Result<()> {
    let (start, narrow) = (Shared::new(out.address()), out.dtype() == DType::S32);
    workers.ranges(out.size(), out.bytes() as f64 * NANOS_PER_BYTE, |range| {
        // SAFETY: the ranges are disjoint parts of the row-major output.
        unsafe {
            if narrow {
                range.for_each(|i| *start.get().cast::<i32>().add(i) = i as i32);
            } else {
                range.for_each(|i| *start.get().cast::<i64>().add(i) = i as i64);
            }
        }
        Ok(())
    })
}
