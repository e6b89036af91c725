//! Stable sorts of the rows of a matrix.
//!
//! Elements become integer keys, with their positions in the low bits if those are wanted. Equal
//! keys are then identical, so an unstable sort on any number of threads gives the one answer.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod keys;
#[cfg(target_arch = "x86_64")]
mod network;
mod quick;

use std::ops::Range;
use std::slice;

use tenrec_core::{Array, Result};

use crate::element::by_real_lane;
use crate::scratch::Scratch;
use crate::simd::vectorized;
use crate::workers::{Shared, Workers};
use keys::{Key, Keyed};
use quick::{Buffers, LONGEST_TASK};

const SHORT_ROW: usize = 16;
const NANOS_PER_KEY_AND_LEVEL: f64 = 0.25;
const NANOS_PER_ROW: f64 = 30.0;
const NANOS_PER_CONVERSION: f64 = 0.2;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    descending: bool,
    positions: bool,
    x: &Array,
    out: &Array,
) -> Result<()> {
    let x = if x.layout().strides[1] == 1 { x.clone() } else { workers.cx.dense(x)? };
    let (rows, length, keep) = (x.shape()[0], x.shape()[1], out.shape()[1]);
    let sort = by_real_lane!(x.dtype(), T => match (length <= SHORT_ROW, positions) {
        (true, true) => place_by_counting::<T, true>,
        (true, false) => place_by_counting::<T, false>,
        (false, true) => sort_positions::<T>,
        (false, false) => sort_values::<T>,
    });
    let (row_bytes, width) =
        (x.layout().strides[0] * x.dtype().width() as isize, out.dtype().width());
    let (from, to) = (Shared::new(x.address()), Shared::new(out.address()));
    let sort_rows = |crew: Crew, rows: Range<usize>| {
        let mut scratch = Scratch::new(length * width * if keep < length { 2 } else { 1 })?;
        let spare = scratch.address::<u8>();
        for row in rows {
            crew.check_wanted()?;
            let (from, to) = (
                from.get().wrapping_offset(row as isize * row_bytes),
                to.get().wrapping_add(row * keep * width),
            );
            let keys = if keep < length { spare.wrapping_add(length * width) } else { to };
            // SAFETY: the row is contiguous, and its part of the output is this task's alone.
            unsafe { sort(crew, &Row { from, to, keys, spare, length, keep, descending }) }?;
        }
        Ok(())
    };
    let nanos = sorting_nanos(length, keep);
    if length > LONGEST_TASK || rows < workers.threads_for(nanos) {
        return sort_rows(Crew(Some(workers)), 0..rows);
    }
    workers.ranges(rows, rows as f64 * nanos, |rows| sort_rows(Crew(None), rows))
}

fn sorting_nanos(length: usize, keep: usize) -> f64 {
    NANOS_PER_ROW
        + (4 * length + keep * length.max(1).ilog2() as usize) as f64 * NANOS_PER_KEY_AND_LEVEL
}

/// The threads that sort one row: all of them, or only the one that runs this task.
#[derive(Clone, Copy)]
struct Crew<'a>(Option<&'a Workers<'a>>);

impl Crew<'_> {
    fn check_wanted(self) -> Result<()> {
        self.0.map_or(Ok(()), |workers| workers.cx.check_wanted())
    }

    /// Runs a cheap loop over parts of `0..count`.
    fn convert(self, count: usize, task: &(dyn Fn(Range<usize>) + Sync)) -> Result<()> {
        let task = |part| {
            task(part);
            Ok(())
        };
        match self.0 {
            Some(workers) => workers.ranges(count, count as f64 * NANOS_PER_CONVERSION, task),
            None => task(0..count),
        }
    }

    /// Writes `function(i, from[i])` to each `to[i]`.
    ///
    /// # Safety
    /// Both have `count` elements, and are the same memory or disjoint.
    unsafe fn map<A: Copy, B>(
        self,
        from: *const A,
        to: *mut B,
        count: usize,
        function: impl Fn(usize, A) -> B + Sync + Copy,
    ) -> Result<()> {
        let (from, to) = (Shared::new(from.cast_mut()), Shared::new(to));
        self.convert(count, &|part| {
            let (from, to) = (from.get(), to.get());
            vectorized(
                #[inline(always)]
                // SAFETY: the parts are disjoint, and within `count`.
                move |_| unsafe {
                    if from.addr() == to.addr() {
                        // One pointer, or the loop's check for overlap would keep it from vectorising.
                        for i in part {
                            *to.add(i) = function(i, *to.cast::<A>().add(i));
                        }
                    } else {
                        for i in part {
                            *to.add(i) = function(i, *from.add(i));
                        }
                    }
                },
            );
        })
    }
}

struct Row {
    from: *const u8,
    to: *mut u8,
    /// Two buffers of `length` keys. The first may be `to`.
    keys: *mut u8,
    spare: *mut u8,
    length: usize,
    keep: usize,
    descending: bool,
}

/// Finds the place of each element of a short row by counting those that go before it.
///
/// # Safety
/// As for [`sort_values`], or for [`sort_positions`] if those are wanted.
unsafe fn place_by_counting<T: Keyed, const POSITIONS: bool>(_: Crew, row: &Row) -> Result<()> {
    // SAFETY: the caller vouches for the row.
    let values = unsafe { slice::from_raw_parts(row.from.cast::<T>(), row.length) };
    let (flip, mut keys, mut places) = (-i64::from(row.descending), [0; SHORT_ROW], [0; SHORT_ROW]);
    for (i, value) in values.iter().enumerate() {
        keys[i] = value.key().into() ^ flip;
        for earlier in 0..i {
            let overtakes = usize::from(keys[i] < keys[earlier]);
            places[earlier] += overtakes;
            places[i] += 1 - overtakes;
        }
    }
    // SAFETY: the places are below the length, which the row's buffer of keys has.
    unsafe {
        for (i, (&value, place)) in values.iter().zip(places).enumerate() {
            if POSITIONS {
                *row.keys.cast::<i64>().add(place) = i as i64
            } else {
                *row.keys.cast::<T>().add(place) = value
            }
        }
        if row.keys != row.to {
            row.to.copy_from_nonoverlapping(
                row.keys,
                row.keep * if POSITIONS { size_of::<i64>() } else { size_of::<T>() },
            );
        }
    }
    Ok(())
}

/// # Safety
/// The row's memory is valid for elements of `T`, and nothing else uses what is written.
unsafe fn sort_values<T: Keyed>(crew: Crew, row: &Row) -> Result<()> {
    let flip = T::Key::wrapping_from(-i64::from(row.descending));
    let (from, to, keys) = (row.from.cast::<T>(), row.to.cast::<T>(), row.keys.cast::<T::Key>());
    // SAFETY: the caller vouches for the row, its keys and its result.
    unsafe {
        crew.map(from, keys, row.length, move |_, value| value.key() ^ flip)?;
        quick::sort(crew, Buffers::new(keys, row.spare.cast()), row.length, row.keep)?;
        let sorted = slice::from_raw_parts(keys, row.keep);
        let run_of = |key: T::Key| {
            sorted.partition_point(|&k| k < key)..sorted.partition_point(|&k| k <= key)
        };
        let shared = T::SHARED_KEYS.map(|pair| pair.map(|key| (key, run_of(key ^ flip))));
        crew.map(keys, to, row.keep, move |_, key| T::from_key(key ^ flip))?;
        // Zeros of either sign share a key, and so do NaNs. They get their own bits back, in order.
        for (key, mut run) in shared.into_iter().flatten() {
            for piece in slice::from_raw_parts(from, row.length).chunks(LONGEST_TASK) {
                if run.is_empty() {
                    break;
                }
                crew.check_wanted()?;
                piece
                    .iter()
                    .filter(|value| value.key() == key)
                    .zip(&mut run)
                    .for_each(|(&value, i)| *to.add(i) = value);
            }
        }
    }
    Ok(())
}

/// # Safety
/// As for [`sort_values`], with keys and a result of s64.
unsafe fn sort_positions<T: Keyed>(crew: Crew, row: &Row) -> Result<()> {
    let (flip, from, keys) =
        (-i64::from(row.descending), row.from.cast::<T>(), row.keys.cast::<i64>());
    let key = move |value: T| value.key().into() ^ flip;
    let position_bits = usize::BITS - (row.length - 1).leading_zeros();
    let position = move |packed: i64| packed & ((1 << position_bits) - 1);
    // SAFETY: the caller vouches for the row, its keys and its result.
    unsafe {
        let values = slice::from_raw_parts(from, row.length);
        // A wide key may have to give up its lowest bits to make room for the position.
        let mut magnitudes = 0;
        for piece in values.chunks(LONGEST_TASK).filter(|_| size_of::<T>() == size_of::<i64>()) {
            crew.check_wanted()?;
            magnitudes |=
                piece.iter().map(|&value| key(value)).fold(0, |all, key| all | (key ^ key >> 63));
        }
        let dropped = (position_bits + 1).saturating_sub(magnitudes.leading_zeros());
        crew.map(from, keys, row.length, move |i, value| {
            key(value) >> dropped << position_bits | i as i64
        })?;
        quick::sort(crew, Buffers::new(keys, row.spare.cast()), row.length, row.keep)?;
        if dropped > 0 {
            let rest = |packed: i64| {
                (key(values[position(packed) as usize]) & ((1 << dropped) - 1)) << position_bits
            };
            settle_ties(crew, row, position_bits, &|packed| {
                (rest(packed) ^ i64::MIN) | position(packed)
            })?;
        }
        crew.map(keys, row.to.cast(), row.keep, move |_, packed| position(packed))
    }
}

/// Sorts each run of keys that differ only in their positions again, by the keys that `refine` gives.
///
/// # Safety
/// As for [`sort_positions`], whose keys these are. The first `keep` are sorted.
unsafe fn settle_ties(
    crew: Crew,
    row: &Row,
    position_bits: u32,
    refine: &(dyn Fn(i64) -> i64 + Sync),
) -> Result<()> {
    let keys = row.keys.cast::<i64>();
    let mut until_check = (1..=LONGEST_TASK).cycle();
    let mut proceed =
        || if until_check.next() == Some(LONGEST_TASK) { crew.check_wanted() } else { Ok(()) };
    let mut start = 0;
    // SAFETY: every index is below the row's length.
    unsafe {
        while start < row.keep {
            let (rough, mut end) = (*keys.add(start) >> position_bits, start);
            let ties = |i: usize| *keys.add(i) >> position_bits == rough;
            while end < row.keep && ties(end) {
                proceed()?;
                end += 1;
            }
            if end == row.keep {
                // The last run may have members anywhere among the keys that were left unsorted.
                for first in (row.keep..row.length).step_by(LONGEST_TASK) {
                    crew.check_wanted()?;
                    for i in (first..row.length.min(first + LONGEST_TASK)).filter(|&i| ties(i)) {
                        keys.add(i).swap(keys.add(end));
                        end += 1;
                    }
                }
            }
            if end - start > 1 {
                crew.map(keys.add(start), keys.add(start), end - start, |_, packed| {
                    refine(packed)
                })?;
                quick::sort(
                    crew,
                    Buffers::new(keys.add(start), row.spare.cast()),
                    end - start,
                    row.keep - start,
                )?;
            }
            start = end;
        }
    }
    Ok(())
}
