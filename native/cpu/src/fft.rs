//! Fourier transforms of the rows of a matrix.

use std::slice;

use num_complex::{Complex32, Complex64};
use tenrec_core::{Array, DType, Result};
use tenrec_dense::Fourier;

use crate::element::by_type;
use crate::factor::error_for;
use crate::scratch::Allowance;
use crate::workers::{Shared, Workers};

const NANOS_PER_POINT_AND_STAGE: f64 = 0.2;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(workers: &Workers, inverse: bool, x: &Array, out: &Array) -> Result<()> {
    let (x, rows, length) = (workers.cx.dense(x)?, out.shape()[0], out.shape()[1]);
    let nanos = out.size() as f64 * f64::from(length.ilog2() + 2) * NANOS_PER_POINT_AND_STAGE;
    let (from, to) = (Shared::new(x.address()), Shared::new(out.address()));
    let (dtype, at_once) = (out.dtype(), workers.threads_for(nanos).min(rows));
    let _allowance = Allowance::new(at_once * working_lines(length) * length * dtype.width())?;
    workers.ranges(rows, nanos, |rows| {
        let (start, count) = (rows.start * length, rows.len() * length);
        by_type!(dtype, T => {
            // SAFETY: both arrays are row-major, and these rows of the output are this task's alone.
            let (rows, results) = unsafe {
                let [from, to] = [&from, &to].map(|all| all.get().cast::<T>().add(start));
                (slice::from_raw_parts(from, count), slice::from_raw_parts_mut(to, count))
            };
            T::fft(rows, results, length, inverse).map_err(error_for)
        }, { DType::C64 => Complex32, DType::C128 => Complex64 })
    })
}

/// An estimate for a plan and its scratch. A length with a large prime factor is padded.
fn working_lines(mut length: usize) -> usize {
    for prime in [2, 3, 5, 7, 11] {
        while length > 1 && length.is_multiple_of(prime) {
            length /= prime;
        }
    }
    if length == 1 { 2 } else { 12 }
}
