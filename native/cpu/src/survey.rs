//! A quick look at all of an operand's values, for methods that suit only some.

use std::slice;
use std::sync::Mutex;

use bytemuck::Pod;
use tenrec_core::layout::{Dim, merge};
use tenrec_core::{Array, Result};

use crate::walk::{Walk, points};
use crate::workers::Workers;

/// The most elements of a run.
const RUN: usize = 1 << 14;
const NANOS_PER_BYTE: f64 = 0.025;

/// Joins, in any order, what `of_run` finds in runs of adjoining elements. Those that broadcasting
/// repeats are seen once. One of the array's axes must be dense.
pub fn survey<T: Pod, F: Copy + Send + Sync>(
    workers: &Workers,
    array: &Array,
    nothing: F,
    of_run: impl Fn(&[T]) -> F + Sync,
    join: impl Fn(F, F) -> F + Sync,
) -> Result<F> {
    assert_eq!(array.dtype().width(), size_of::<T>());
    let layout = array.layout();
    let moving = layout.memory_order().into_iter().filter(|&axis| layout.strides[axis] != 0);
    let mut dims = merge(moving.map(|axis| Dim::of(&layout.shape, axis, [layout])));
    let dense = dims.iter().rposition(|dim| dim.strides[0] == 1).expect("a dense axis");
    let line = dims.remove(dense).size;
    let (lines, runs, found) = (points(&dims), line.div_ceil(RUN), Mutex::new(nothing));
    let nanos = (lines * line * size_of::<T>()) as f64 * NANOS_PER_BYTE;
    workers.ranges(lines * runs, nanos, |tasks| {
        let (mut own, mut walk) = (nothing, Walk::new(&dims, 1, tasks.start / runs));
        for task in tasks {
            let first = task % runs * RUN;
            // SAFETY: these elements are the array's, and adjoin.
            let run = unsafe {
                let start = array.address().cast::<T>().offset(walk.offsets[0]).add(first);
                slice::from_raw_parts(start, RUN.min(line - first))
            };
            if first + RUN >= line {
                walk.advance();
            }
            own = join(own, of_run(run));
        }
        let mut found = found.lock().expect("joining cannot panic");
        *found = join(*found, own);
        Ok(())
    })?;
    Ok(found.into_inner().expect("joining cannot panic"))
}
