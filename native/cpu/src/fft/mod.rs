//! Fourier transforms of the rows of a matrix.

mod butterflies;
mod side_by_side;

use std::ops::Range;
use std::{ptr, slice};

use num_complex::{Complex32, Complex64};
use tenrec_core::{Array, DType, Result};
use tenrec_dense::{Failure, Fourier, Room};

use crate::dot::vector::by_vector;
use crate::element::by_type;
use crate::factor::error_for;
use crate::scratch::{Allowance, Scratch};
use crate::workers::Workers;

const NANOS_PER_POINT_AND_STAGE: f64 = 0.2;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(workers: &Workers, inverse: bool, x: &Array, out: &Array) -> Result<()> {
    let (x, rows) = (workers.cx.dense(x)?, out.shape()[0]);
    let (given, kept) = (x.shape()[1], out.shape()[1]);
    let (length, dtype) =
        (given.max(kept), if x.dtype().is_complex() { x.dtype() } else { out.dtype() });
    let nanos = (rows * length) as f64 * f64::from(length.ilog2() + 2) * NANOS_PER_POINT_AND_STAGE;
    let at_once = workers.threads_for(nanos).min(rows);
    let _allowance = Allowance::new(at_once * plan_lines(length) * length * dtype.width())?;
    // SAFETY: both arrays are row-major and have these types, and each task has rows of its own.
    by_type!(dtype, T => unsafe {
        let one_by_one = |rows: Range<usize>| {
            let room = &mut Lent::default();
            match [x.dtype(), out.dtype()].map(DType::is_complex) {
                [false, _] => T::from_real(&*rows_of(&x, &rows), &mut *rows_of(out, &rows), length, kept, room),
                [_, false] => T::to_real(&*rows_of(&x, &rows), &mut *rows_of(out, &rows), length, room),
                _ => T::fft(&*rows_of(&x, &rows), &mut *rows_of(out, &rows), length, inverse, room),
            }.map_err(error_for)
        };
        let Some(lanes) = side_by_side::lanes(&x, out) else {
            return workers.ranges(rows, nanos, one_by_one);
        };
        let roots = T::roots(length).map_err(error_for)?;
        workers.ranges(rows.div_ceil(lanes), nanos / 2.0, |groups| {
            let rows = groups.start * lanes..rows.min(groups.end * lanes);
            by_vector!(V of <T as Fourier>::Real => side_by_side::run::<V>([&x, out], inverse, &roots, rows, one_by_one))
        })
    }, { DType::C64 => Complex32, DType::C128 => Complex64 })
}

fn rows_of<T>(matrix: &Array, rows: &Range<usize>) -> *mut [T] {
    let (start, cols) = (matrix.address().cast::<T>(), matrix.shape()[1]);
    ptr::slice_from_raw_parts_mut(start.wrapping_add(rows.start * cols), rows.len() * cols)
}

/// A task's working memory, and how many bytes it has.
#[derive(Default)]
struct Lent(Option<(Scratch, usize)>);

impl Room for Lent {
    fn bytes(&mut self, count: usize) -> std::result::Result<&mut [u8], Failure> {
        let kept = self.0.take().filter(|&(_, size)| size >= count);
        let kept = kept.or_else(|| Some((Scratch::new(count).ok()?, count)));
        let (scratch, _) = self.0.insert(kept.ok_or(Failure::OutOfMemory)?);
        // SAFETY: the scratch has at least so many bytes, and is borrowed for as long as they are.
        Ok(unsafe { slice::from_raw_parts_mut(scratch.address(), count) })
    }
}

/// An estimate of a plan's size. A length with a large prime factor is padded.
fn plan_lines(mut length: usize) -> usize {
    for prime in [2, 3, 5, 7, 11] {
        while length > 1 && length.is_multiple_of(prime) {
            length /= prime;
        }
    }
    if length == 1 { 1 } else { 8 }
}
