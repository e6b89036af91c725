//! Gathers and scatters.
//!
//! Both pair each element of a *listed* array (a gather's result, a scatter's updates) with an
//! element of the *indexed* one. The work is cut into blocks; each index is checked before
//! its element moves.

mod actions;
mod indices;
mod moves;
mod runs;
mod single;
mod slabs;
mod space;
mod strips;

use num_complex::{Complex32, Complex64};
use tenrec_core::op::Indexing;
use tenrec_core::{Array, Error, ErrorKind, Result};

use crate::element::{by_type, by_width};
use crate::workers::Workers;
use crate::{copy, streaming};
use actions::{Add, Put, Take};
use moves::{Mover, Owner};
pub use single::Single;
use slabs::Slabs;
use space::{INDEXED, Space};
use strips::Strips;

/// A scatter's task takes at most about this long, which bounds the time to cancel.
const TASK_NANOS: f64 = 20e6;
/// Threads that share the rows of a target get at least this much of each row.
const STRIP_BYTES: usize = 128;
/// Shorter runs have too few whole cache lines to stream.
const STREAMED_RUN_BYTES: usize = 512;
/// Runs of a smaller target are updated faster than threads could share them out. For single elements
/// that holds until the target overflows the last-level cache, as each thread has to see every index.
const CACHED_BYTES: usize = 1 << 20;
const CACHED_SINGLES_BYTES: usize = 32 << 20;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn gather(
    workers: &Workers,
    indexing: &Indexing,
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let (source, indices) = (&args[0], &args[1..]);
    let mut space = Space::new(indexing, source, out, indices);
    // Rows that lie across the cache lines are cheaper to transpose in tiles first.
    let crosswise =
        space.run().strides[INDEXED].unsigned_abs() > 4 && !source.layout().is_row_major();
    let transposed = (crosswise && source.size() <= 4 * out.size())
        .then(|| workers.cx.dense(source))
        .transpose()?;
    if let Some(source) = &transposed {
        space = Space::new(indexing, source, out, indices);
    }
    let width = out.dtype().width();
    let streams = (space.run().size == 1 || space.run().size * width >= STREAMED_RUN_BYTES)
        && streaming::pays(out.bytes(), out.bytes().min(source.bytes()));
    let mover = if streams {
        by_width!(width, T => Mover::of::<Take<T, true>>())
    } else {
        by_width!(width, T => Mover::of::<Take<T, false>>())
    };
    let task = |blocks| {
        // SAFETY: each block writes its own part of the output.
        let outcome = unsafe { space.visit(blocks, mover, Owner::SOLE) };
        if streams {
            streaming::finish();
        }
        outcome
    };
    let outcome = match Strips::find(&space, false) {
        // SAFETY: each strip writes its own part of the output.
        Some(strips) => unsafe { strips.run(workers, mover) },
        None => workers.ranges(space.blocks(), space.nanos(), task),
    };
    outcome.map_err(|error| explained(workers, error, indexing, source, indices))
}

/// `out` starts as a copy of `original`, if there is one.
///
/// # Safety
/// As for [`tenrec_core::Device::launch_on_copy`].
pub unsafe fn scatter(
    workers: &Workers,
    indexing: &Indexing,
    add: bool,
    args: &[Array],
    original: Option<&Array>,
    out: &Array,
) -> Result<()> {
    use tenrec_core::DType::*;
    let mover = if add {
        by_type!(out.dtype(), T => Mover::of::<Add<T>>(), {
            U8 | S8 => u8, U16 | S16 => u16, U32 | S32 => u32, U64 | S64 => u64,
            F32 => f32, F64 => f64, C64 => Complex32, C128 => Complex64
        })
    } else {
        by_width!(out.dtype().width(), T => Mover::of::<Put<T>>())
    };
    let space = Space::new(indexing, out, &args[0], &args[1..]);
    // SAFETY: passed on from the caller.
    let outcome = unsafe {
        if let Some(slabs) = original.and_then(|original| Slabs::find(&space, original, out)) {
            slabs.scatter(workers, mover)
        } else {
            original.map_or(Ok(()), |original| copy::run(workers, out, original))?;
            scatter_in_order(workers, &space, mover, out)
        }
    };
    outcome.map_err(|error| explained(workers, error, indexing, out, &args[1..]))
}

/// Gives each element of the target to one task at a time, which applies its updates in order.
///
/// # Safety
/// `space` indexes `target`, which is row-major and which nothing else reads or writes.
unsafe fn scatter_in_order(
    workers: &Workers,
    space: &Space,
    mover: Mover,
    target: &Array,
) -> Result<()> {
    if let Some(strips) = Strips::find(space, true) {
        // SAFETY: passed on from the caller.
        return unsafe { strips.run(workers, mover) };
    }
    let (nanos, width) = (space.nanos(), target.dtype().width());
    let threads = workers.threads_for(nanos);
    // SAFETY: tasks that run together get different strips of the target, or different owners.
    let visit = |part: &Space, owner| unsafe { part.visit(0..part.blocks(), mover, owner) };
    if threads == 1 && nanos <= TASK_NANOS {
        return visit(space, Owner::SOLE);
    }

    // Positions that differ along a dim which moves through the target never meet there.
    let dims = space.dims();
    let step = |axis: usize| dims[axis].strides[INDEXED] as usize * width;
    let grain = |axis: usize| STRIP_BYTES.div_ceil(step(axis));
    let strips =
        |axis: usize| if step(axis) == 0 { 1 } else { dims[axis].size.div_ceil(grain(axis)) };
    let meeting = (0..dims.len()).find(|&axis| dims[axis].size > 1 && step(axis) == 0);
    let Some(meeting) = meeting else {
        // SAFETY: no two positions name the same element.
        return workers.ranges(space.blocks(), nanos, |blocks| unsafe {
            space.visit(blocks, mover, Owner::SOLE)
        });
    };
    let split = (0..dims.len()).find(|&axis| strips(axis) >= threads.max(2));
    let split = split.or_else(|| {
        (0..dims.len()).filter(|&axis| strips(axis) > 1).max_by_key(|&axis| strips(axis))
    });
    let whole_rows = space.run().size > 1 && split.is_none_or(|axis| axis == dims.len() - 1);
    let by_owner = threads > 1 && if whole_rows { split.is_some() } else { split.is_none() };
    let cached = if whole_rows { CACHED_BYTES } else { CACHED_SINGLES_BYTES };
    let by_owner = by_owner && target.bytes() > cached;
    let tasks = match split {
        _ if by_owner => threads,
        Some(axis) if axis < meeting => {
            strips(axis).min(((nanos / 1e5) as usize).max(1).next_multiple_of(threads))
        }
        Some(axis) => strips(axis).min(threads),
        None => 1,
    };

    let rounds = (nanos / tasks as f64 / TASK_NANOS).ceil() as usize;
    let round_length = dims[meeting].size.div_ceil(rounds.max(1));
    for start in (0..dims[meeting].size).step_by(round_length) {
        workers.cx.check_wanted()?;
        let round = space.narrowed(meeting, start..start + round_length);
        workers.each(tasks, round.nanos(), |task| match split {
            Some(axis) if !by_owner => {
                let edge = |task: usize| {
                    (strips(axis) as u128 * task as u128 / tasks as u128) as usize * grain(axis)
                };
                visit(&round.narrowed(axis, edge(task)..edge(task + 1)), Owner::SOLE)
            }
            _ => visit(&round, Owner { seat: task, seats: tasks }),
        })?;
    }
    Ok(())
}

/// Blocks run in any order and only report that some index is bad. This names the first.
fn explained(
    workers: &Workers,
    error: Error,
    indexing: &Indexing,
    indexed: &Array,
    indices: &[Array],
) -> Error {
    match error.kind {
        ErrorKind::Argument => {
            indices::check_in_order(workers.cx, indexing, indexed, indices).err().unwrap_or(error)
        }
        _ => error,
    }
}
