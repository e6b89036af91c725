//! Writes that pass the caches by, and so need not read first what they replace.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64, mem::transmute_copy};

use crate::simd::{Level, vectorized};
use crate::tile::{Extent, Tile};

/// Whether a result would leave the caches before it is read again.
pub fn pays(written_bytes: usize, read_bytes: usize) -> bool {
    written_bytes >= 8 << 20 && written_bytes + read_bytes >= 32 << 20
}

/// Copies dense rows.
///
/// # Safety
/// As for [`crate::tile::copy`]. [`finish`] must follow on this thread before `to` is used.
pub unsafe fn copy(width: usize, to: Tile, from: Tile, [rows, cols]: Extent) {
    vectorized(
        #[inline(always)]
        |level| {
            for row in 0..rows {
                let [to, from] = [to, from].map(|tile| tile.moved([row, 0], width).start);
                // SAFETY: passed on from the caller.
                unsafe { copy_run(level, to, from, cols * width) };
            }
        },
    );
}

/// # Safety
/// As for [`copy`], and the processor has `level`.
#[inline(always)]
pub unsafe fn copy_run(level: Level, to: *mut u8, from: *const u8, bytes: usize) {
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if level >= Level::Avx2 {
        use std::arch::x86_64::{__m256i, _mm256_stream_si256};

        use crate::simd::LINE_BYTES;
        done = to.align_offset(LINE_BYTES).min(bytes);
        // SAFETY: each access is inside the run, and the streaming stores are aligned.
        unsafe {
            if done > 0 {
                to.copy_from_nonoverlapping(from, done);
            }
            while done + LINE_BYTES <= bytes {
                let (to, from) = (to.add(done).cast::<__m256i>(), from.add(done).cast::<__m256i>());
                _mm256_stream_si256(to, from.read_unaligned());
                _mm256_stream_si256(to.add(1), from.add(1).read_unaligned());
                done += LINE_BYTES;
            }
        }
    }
    let _ = level;
    if done < bytes {
        // SAFETY: this is the rest of the run.
        unsafe { to.add(done).copy_from_nonoverlapping(from.add(done), bytes - done) };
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
