//! Writes that pass the caches by, and so need not read first what they replace.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64, mem::transmute_copy};

use crate::simd::{LINE_BYTES, Level, Maker, maker, prefetch, vectorized};
use crate::tile::{Extent, Tile};

/// Work along runs that moves this much overflows AMD's last-level cache.
const AMD_OVERFLOW_BYTES: usize = 40 << 20;

/// Whether a result would leave the caches before it is read again.
pub fn pays(written_bytes: usize, read_bytes: usize) -> bool {
    written_bytes >= 8 << 20 && written_bytes + read_bytes >= 32 << 20
}

/// The same for work that only runs along its arrays. AMD's last-level cache takes that up to twice as
/// fast as memory does, so there it has to overflow that.
pub fn pays_for_runs(written_bytes: usize, read_bytes: usize) -> bool {
    pays(written_bytes, read_bytes)
        && (maker() != Maker::Amd || written_bytes + read_bytes >= AMD_OVERFLOW_BYTES)
}

/// Whether such work, if it is not streamed, is quicker with nothing fetched ahead. On AMD's processors
/// fetching costs up to a fifth once the arrays fill most of the last-level cache.
pub fn crowds_cache(written_bytes: usize, read_bytes: usize) -> bool {
    maker() == Maker::Amd && (18 << 20..AMD_OVERFLOW_BYTES).contains(&(written_bytes + read_bytes))
}

pub fn pays_for_copy(bytes: usize) -> bool {
    pays_for_runs(bytes, bytes)
}

/// How far ahead of a long run that comes from memory to fetch.
pub const LEAD_BYTES: usize = 4096;

/// Copies dense rows, and fetches what lies `lead` bytes beyond them.
///
/// # Safety
/// As for [`crate::tile::copy`]. [`finish`] must follow on this thread before `to` is used.
pub unsafe fn copy(width: usize, to: Tile, from: Tile, [rows, cols]: Extent, lead: usize) {
    vectorized(
        #[inline(always)]
        |level| {
            for row in 0..rows {
                let [to, from] = [to, from].map(|tile| tile.moved([row, 0], width).start);
                // SAFETY: passed on from the caller.
                unsafe { copy_run(level, to, from, cols * width, from.wrapping_add(lead)) };
            }
        },
    );
}

/// Meanwhile fetches as many bytes from `coming`, which need not be valid. Reading and
/// writing overlap only if they take turns line by line.
///
/// # Safety
/// As for [`copy`], and the code is compiled for `level`.
#[inline(always)]
pub unsafe fn copy_run(
    level: Level,
    to: *mut u8,
    from: *const u8,
    bytes: usize,
    coming: *const u8,
) {
    let mut done = to.align_offset(LINE_BYTES).min(bytes);
    // SAFETY: each access is inside the run, and whole lines are aligned.
    unsafe {
        if done > 0 {
            to.copy_from_nonoverlapping(from, done);
        }
        while done + LINE_BYTES <= bytes {
            prefetch(coming.wrapping_add(done));
            copy_line(level, to.add(done), from.add(done));
            done += LINE_BYTES;
        }
        if done < bytes {
            to.add(done).copy_from_nonoverlapping(from.add(done), bytes - done);
        }
    }
}

/// # Safety
/// As for [`copy_run`], where `to` starts a cache line and `values` are whole lines long.
#[inline(always)]
pub unsafe fn copy_lines<T, const N: usize>(level: Level, to: *mut T, values: &[T; N]) {
    for byte in (0..size_of_val(values)).step_by(LINE_BYTES) {
        // SAFETY: passed on from the caller.
        unsafe {
            copy_line(level, to.byte_add(byte).cast(), values.as_ptr().byte_add(byte).cast())
        };
    }
}

/// # Safety
/// As for [`copy_run`], for one cache line of `to`.
#[inline(always)]
unsafe fn copy_line(level: Level, to: *mut u8, from: *const u8) {
    // SAFETY: the vectors make up the line, and the level has them.
    unsafe {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => store(to.cast(), from.cast::<x86_64::__m512>().read_unaligned()),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => {
                store(to.cast(), from.cast::<x86_64::__m256>().read_unaligned());
                store(to.add(32).cast(), from.add(32).cast::<x86_64::__m256>().read_unaligned());
            }
            _ => to.copy_from_nonoverlapping(from, LINE_BYTES),
        }
    }
}

/// Writes one vector, past the caches if that can be done.
///
/// # Safety
/// `to` is writable and aligned to the vector's size, and the processor has such vectors.
/// [`finish`] must follow on this thread before `to` is used.
#[inline(always)]
pub unsafe fn store<V: Copy>(to: *mut V, vector: V) {
    // SAFETY: passed on from the caller, and each reading of the vector is of its own size.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        match size_of::<V>() {
            32 => return x86_64::_mm256_stream_ps(to.cast(), transmute_copy(&vector)),
            64 => return x86_64::_mm512_stream_ps(to.cast(), transmute_copy(&vector)),
            _ => {}
        }
        to.write(vector);
    }
}

pub fn finish() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
