//! A quicksort of integers that partitions from one buffer into another, which needs no branch
//! that depends on a key.

use std::mem::MaybeUninit;
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::{SmallVec, smallvec};
use tenrec_core::Result;

use super::keys::Key;
use super::{Crew, sorting_nanos};
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};
use crate::simd::{Level, level};
use crate::workers::{Shared, Workers};

/// The most keys that one task sorts, which bounds the time to cancel.
pub const LONGEST_TASK: usize = 1 << 20;
/// Threads that share a row meet after each of several partitions, so it takes this many nanoseconds to pay.
const WORTH_SHARING: f64 = 100e3;
const TASKS_PER_THREAD: usize = 4;
/// Threads that share a partition each split this many keys at a time.
const BATCH: usize = 2048;
/// A network sorts up to this many vectors of keys.
pub const LEAF_VECTORS: usize = 16;
const NANOS_PER_BYTE: f64 = 0.06;
/// After this many lopsided partitions, pivots halve the range of values, which no input can defeat.
const PATIENCE: u8 = 8;

/// The keys, which is where they end up too, and as much room again.
pub struct Buffers<K>([Shared<K>; 2]);

/// Keys that are in their final range of positions, though maybe in the spare buffer.
#[derive(Clone, Copy)]
struct Segment {
    start: usize,
    length: usize,
    side: usize,
    /// No key is outside these bounds.
    lowest: i64,
    highest: i64,
    patience: u8,
}

/// Puts the `keep` smallest keys first, in order, and the others after them.
///
/// # Safety
/// Each buffer has `length` keys, which nothing else uses.
pub unsafe fn sort<K: Key>(
    crew: Crew,
    buffers: Buffers<K>,
    length: usize,
    keep: usize,
) -> Result<()> {
    let (lowest, highest) = (K::min_value().into(), K::max_value().into());
    let whole = Segment { start: 0, length, side: 0, lowest, highest, patience: PATIENCE };
    let nanos = sorting_nanos(length, keep.min(length));
    let Some(workers) = crew.0.filter(|workers| {
        length > LONGEST_TASK || nanos > WORTH_SHARING && workers.threads_for(nanos) > 1
    }) else {
        // SAFETY: passed on from the caller.
        unsafe { buffers.finish(whole, keep) };
        return Ok(());
    };
    let longest =
        (length / (TASKS_PER_THREAD * workers.threads_for(nanos))).clamp(BATCH, LONGEST_TASK);
    let (mut pending, mut tasks) = (vec![whole], Vec::new());
    while !pending.is_empty() {
        let mut long = Vec::new();
        for segment in pending {
            if segment.length <= longest {
                tasks.push(segment);
            } else if segment.is_settled(keep) {
                let pieces = (0..segment.length).step_by(longest);
                tasks.extend(pieces.map(|i| Segment {
                    start: segment.start + i,
                    length: longest.min(segment.length - i),
                    ..segment
                }));
            } else {
                long.push(segment);
            }
        }
        // SAFETY: the segments are disjoint parts of the buffers.
        pending = unsafe { buffers.split_all(workers, &long) }?;
    }
    tasks.sort_unstable_by_key(|segment| segment.start);
    workers.each(tasks.len(), nanos, |task| {
        // SAFETY: the segments are disjoint.
        unsafe { buffers.finish(tasks[task], keep) };
        Ok(())
    })
}

impl Segment {
    fn is_settled(self, keep: usize) -> bool {
        self.start >= keep || self.lowest == self.highest
    }

    /// The two parts, the upper first, if `low` keys were at most the pivot.
    #[inline(always)]
    fn split(self, pivot: i64, low: usize) -> [Self; 2] {
        let is_lopsided = low.min(self.length - low) < self.length / 16;
        let moved = Self {
            side: 1 - self.side,
            patience: self.patience.saturating_sub(is_lopsided.into()),
            ..self
        };
        [
            Self { start: self.start + low, length: self.length - low, lowest: pivot + 1, ..moved },
            Self { length: low, highest: pivot, ..moved },
        ]
    }
}

impl<K: Key> Buffers<K> {
    pub fn new(keys: *mut K, spare: *mut K) -> Self {
        Self([keys, spare].map(Shared::new))
    }

    #[inline(always)]
    fn at(&self, side: usize, segment: Segment) -> *mut K {
        self.0[side % 2].get().wrapping_add(segment.start)
    }

    /// A value below the segment's upper bound, so that a partition narrows the bounds of both parts.
    ///
    /// # Safety
    /// The segment is inside the buffers and not empty.
    #[inline(always)]
    unsafe fn pivot(&self, segment: Segment) -> i64 {
        let median = |a: i64, b: i64, c: i64| a.max(b).min(a.min(b).max(c));
        let sample = |i: usize| {
            // SAFETY: the sample is inside the segment.
            unsafe { *self.at(segment.side, segment).add((2 * i + 1) * segment.length / 54) }.into()
        };
        let of_three = |i| median(sample(i), sample(i + 9), sample(i + 18));
        let of_nine = |i| median(of_three(i), of_three(i + 3), of_three(i + 6));
        let pivot = match segment.length {
            _ if segment.patience == 0 => segment.lowest.midpoint(segment.highest),
            ..1024 => of_nine(1),
            _ => median(of_nine(0), of_nine(1), of_nine(2)),
        };
        pivot.min(segment.highest - 1)
    }

    /// Partitions each segment once, and returns the parts. Sharing a partition takes a further
    /// copy, so threads do that only while there are too few.
    ///
    /// # Safety
    /// As for [`Self::finish`], for each.
    unsafe fn split_all(&self, workers: &Workers, segments: &[Segment]) -> Result<Vec<Segment>> {
        let lengths = || segments.iter().map(|segment| segment.length);
        let (total, longest) = (lengths().sum::<usize>(), lengths().max().unwrap_or(0));
        let nanos = (total * size_of::<K>()) as f64 * NANOS_PER_BYTE;
        let is_even = 3 * longest * workers.threads_for(nanos) <= 4 * total;
        let parts: Vec<_> = segments.iter().map(|_| OnceLock::new()).collect();
        // SAFETY: passed on from the caller.
        unsafe {
            if is_even && longest <= 4 * LONGEST_TASK {
                workers.each(segments.len(), nanos, |i| {
                    parts[i].get_or_init(|| self.split(segments[i]));
                    Ok(())
                })?;
            } else {
                for (&segment, parts) in segments.iter().zip(&parts) {
                    workers.cx.check_wanted()?;
                    let (pivot, low) = self.partition_together(workers, segment)?;
                    parts.get_or_init(|| segment.split(pivot, low));
                }
            }
        }
        Ok(parts
            .into_iter()
            .filter_map(OnceLock::into_inner)
            .flat_map(|[upper, lower]| [lower, upper])
            .collect())
    }

    /// # Safety
    /// As for [`Self::finish`].
    #[inline(always)]
    unsafe fn split(&self, segment: Segment) -> [Segment; 2] {
        let [from, to] = [segment.side, 1 - segment.side].map(|side| self.at(side, segment));
        // SAFETY: passed on from the caller.
        unsafe {
            let pivot = self.pivot(segment);
            segment.split(pivot, partition(from, to, segment.length, K::wrapping_from(pivot)))
        }
    }

    /// Returns the pivot, and how many keys were at most that.
    ///
    /// # Safety
    /// As for [`Self::finish`].
    unsafe fn partition_together(
        &self,
        workers: &Workers,
        segment: Segment,
    ) -> Result<(i64, usize)> {
        // SAFETY: passed on from the caller.
        let pivot = unsafe { self.pivot(segment) };
        let (low_end, high_start) = (AtomicUsize::new(0), AtomicUsize::new(segment.length));
        let nanos = (segment.length * size_of::<K>()) as f64 * NANOS_PER_BYTE;
        workers.ranges(segment.length.div_ceil(BATCH), nanos, |batches| {
            let mut batch = MaybeUninit::<[K; BATCH]>::uninit();
            let (from, batch, to) = (
                self.at(segment.side, segment),
                batch.as_mut_ptr().cast(),
                self.at(1 - segment.side, segment),
            );
            for start in batches.map(|number| number * BATCH) {
                let length = BATCH.min(segment.length - start);
                // SAFETY: the counters hand out disjoint parts of the segment, which they fill exactly.
                unsafe {
                    let low = partition(from.add(start), batch, length, K::wrapping_from(pivot));
                    let high = length - low;
                    to.add(low_end.fetch_add(low, Relaxed)).copy_from_nonoverlapping(batch, low);
                    to.add(high_start.fetch_sub(high, Relaxed) - high)
                        .copy_from_nonoverlapping(batch.add(low), high);
                }
            }
            Ok(())
        })?;
        Ok((pivot, low_end.into_inner()))
    }

    /// Sorts a segment on this thread, as far as `keep` asks.
    ///
    /// # Safety
    /// The segment is inside the buffers, and nothing else uses that part of either.
    unsafe fn finish(&self, segment: Segment, keep: usize) {
        // Without vectors, the standard library's sort is the faster.
        let longest_leaf = if level() >= Level::Avx2 {
            LEAF_VECTORS * level().lanes() * size_of::<f32>() / size_of::<K>()
        } else {
            usize::MAX
        };
        let mut pending: SmallVec<[Segment; 32]> = smallvec![segment];
        while let Some(segment) = pending.pop() {
            let (from, length) = (self.at(segment.side, segment), segment.length);
            // SAFETY: every part of the segment is inside it.
            unsafe {
                if segment.is_settled(keep) {
                    bring(from, self.at(0, segment), length);
                } else if length <= longest_leaf {
                    sort_leaf(from, self.at(0, segment), length, keep - segment.start);
                } else {
                    let [upper, lower] = self.split(segment);
                    pending.push(upper);
                    pending.push(lower);
                }
            }
        }
    }
}

/// # Safety
/// Both have `length` keys, and are the same memory or disjoint.
unsafe fn bring<K>(from: *const K, to: *mut K, length: usize) {
    if from != to {
        // SAFETY: passed on from the caller.
        unsafe { to.copy_from_nonoverlapping(from, length) };
    }
}

/// # Safety
/// As for [`bring`].
unsafe fn sort_leaf<K: Key>(from: *const K, to: *mut K, length: usize, keep: usize) {
    // SAFETY: passed on from the caller, and the processor was checked.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        match level() {
            Level::Avx512 if avx512::sort(from, to, length) => return,
            Level::Avx2 if avx2::sort(from, to, length) => return,
            _ => {}
        }
        bring(from, to, length);
        let keys = slice::from_raw_parts_mut(to, length);
        (if keep < length { keys.select_nth_unstable(keep).0 } else { keys }).sort_unstable();
    }
}

/// Moves the keys that are at most `pivot` to the start of `to`, and the rest to its end. Counts the first.
///
/// # Safety
/// Both have `length` keys, and they are disjoint.
unsafe fn partition<K: Key>(from: *const K, to: *mut K, length: usize, pivot: K) -> usize {
    // SAFETY: a key is written to both ends of the gap that the unmoved keys will fill.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        match level() {
            Level::Avx512 => return avx512::partition(from, to, length, pivot),
            Level::Avx2 if length * size_of::<K>() >= 64 => {
                return avx2::partition(from, to, length, pivot);
            }
            _ => {}
        }
        let mut low = 0;
        for i in 0..length {
            let key = *from.add(i);
            (*to.add(low), *to.add(length - 1 - (i - low))) = (key, key);
            low += usize::from(key <= pivot);
        }
        low
    }
}
