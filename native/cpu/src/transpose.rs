//! Turns columns into rows, in blocks that fit the registers.

use crate::simd::{LINE_BYTES, Level, prefetch_for_later};
use crate::tile::{Extent, Tile};

/// # Safety
/// As for [`crate::tile::copy_before`], from dense columns to dense rows, at least eight of each.
/// The code is compiled for `level`.
#[inline(always)]
pub unsafe fn by_blocks<T: Copy>(
    level: Level,
    to: Tile,
    from: Tile,
    [rows, cols]: Extent,
    next: [isize; 2],
) {
    // SAFETY: passed on from the caller.
    unsafe {
        if level == Level::Avx512 && size_of::<T>() == 4 && cols >= 16 {
            by_blocks_of::<T, 16>(level, to, from, [rows, cols], next)
        } else {
            by_blocks_of::<T, 8>(level, to, from, [rows, cols], next)
        }
    }
}

/// # Safety
/// As for [`by_blocks`], with at least `N` columns, which [`transpose_block`] takes.
#[inline(always)]
unsafe fn by_blocks_of<T: Copy, const N: usize>(
    level: Level,
    to: Tile,
    from: Tile,
    [rows, cols]: Extent,
    next: [isize; 2],
) {
    // The last block along each side reaches back over the one before.
    for col in (0..cols).step_by(N).map(|col| col.min(cols - N)) {
        for row in (0..rows).step_by(8).map(|row| row.min(rows - 8)) {
            for col in (col..col + N).step_by(8) {
                if next[0] != 0 {
                    fetch_share(to.at::<T>(row, col).wrapping_offset(next[0]), to.row_stride, col);
                }
                if next[1] != 0 {
                    fetch_share(
                        from.at::<T>(row, col).wrapping_offset(next[1]),
                        from.col_stride,
                        row,
                    );
                }
            }
            let lines: [_; N] = std::array::from_fn(|i| from.at::<T>(row, col + i).cast_const());
            // SAFETY: the block lies inside the extent.
            unsafe { transpose_block(level, to.at(row, col), to.row_stride, lines) };
        }
    }
}

/// Fetches an 8x8 block whose runs are `stride` apart, and `position` elements into the tile. Blocks
/// that share their cache lines each take some of the runs.
#[inline(always)]
fn fetch_share<T>(block: *const T, stride: isize, position: usize) {
    let sharers = (LINE_BYTES / (8 * size_of::<T>())).clamp(1, 8);
    for run in 0..8 / sharers {
        prefetch_for_later(
            block.wrapping_offset((run * sharers + position / 8 % sharers) as isize * stride),
        );
    }
}

/// As [`transpose_8x8`], for eight lines, or with AVX-512 for sixteen of four-byte elements.
///
/// # Safety
/// Likewise.
#[inline(always)]
unsafe fn transpose_block<T: Copy, const N: usize>(
    level: Level,
    to: *mut T,
    stride: isize,
    lines: [*const T; N],
) {
    #[cfg(target_arch = "x86_64")]
    if N == 16 {
        use std::arch::x86_64::*;
        // SAFETY: the level has AVX-512, and each line has eight elements of four bytes.
        unsafe {
            let mut quarters = [[_mm512_setzero_ps(); 4]; 2];
            for (lines, quarter) in lines.chunks_exact(8).zip(&mut quarters) {
                for (i, pair) in quarter.iter_mut().enumerate() {
                    let low = _mm512_castps256_ps512(_mm256_loadu_ps(lines[i].cast()));
                    *pair = _mm512_insertf32x8::<1>(low, _mm256_loadu_ps(lines[i + 4].cast()));
                }
                let [a, b, c, d] = *quarter;
                let (ab_low, ab_high) = (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
                *quarter = [
                    _mm512_shuffle_ps::<0x44>(ab_low, cd_low),
                    _mm512_shuffle_ps::<0xEE>(ab_low, cd_low),
                    _mm512_shuffle_ps::<0x44>(ab_high, cd_high),
                    _mm512_shuffle_ps::<0xEE>(ab_high, cd_high),
                ];
            }
            for (j, (left, right)) in quarters[0].into_iter().zip(quarters[1]).enumerate() {
                let to = to.offset(j as isize * stride);
                _mm512_storeu_ps(to.cast(), _mm512_shuffle_f32x4::<0x88>(left, right));
                _mm512_storeu_ps(
                    to.offset(4 * stride).cast(),
                    _mm512_shuffle_f32x4::<0xDD>(left, right),
                );
            }
        }
        return;
    }
    // SAFETY: passed on from the caller.
    unsafe { transpose_8x8(level, to, stride, *lines.first_chunk().expect("eight lines")) }
}

/// Writes element `j` of `lines[i]` to `to[j * stride + i]`. The bits are only moved.
///
/// # Safety
/// Those 64 elements are valid on either side, and the code is compiled for `level`.
#[inline(always)]
pub unsafe fn transpose_8x8<T: Copy>(
    level: Level,
    to: *mut T,
    stride: isize,
    lines: [*const T; 8],
) {
    #[cfg(target_arch = "x86_64")]
    if level >= Level::Avx2 && size_of::<T>() == 4 {
        use std::arch::x86_64::*;
        let (to, lines) = (to.cast::<f32>(), lines.map(|line| line.cast::<f32>()));
        for half in [0, 4] {
            // SAFETY: the level has AVX, and each line has eight elements.
            unsafe {
                let a = _mm256_loadu2_m128(lines[4].add(half), lines[0].add(half));
                let b = _mm256_loadu2_m128(lines[5].add(half), lines[1].add(half));
                let c = _mm256_loadu2_m128(lines[6].add(half), lines[2].add(half));
                let d = _mm256_loadu2_m128(lines[7].add(half), lines[3].add(half));
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                let to = to.offset(half as isize * stride);
                _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                _mm256_storeu_ps(to.offset(stride), _mm256_shuffle_ps::<0xEE>(ab_low, cd_low));
                _mm256_storeu_ps(
                    to.offset(2 * stride),
                    _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
                );
                _mm256_storeu_ps(
                    to.offset(3 * stride),
                    _mm256_shuffle_ps::<0xEE>(ab_high, cd_high),
                );
            }
        }
        return;
    }
    #[cfg(target_arch = "x86_64")]
    if level >= Level::Avx2 && size_of::<T>() == 8 {
        use std::arch::x86_64::*;
        let (to, lines) = (to.cast::<f64>(), lines.map(|line| line.cast::<f64>()));
        for j in [0, 2, 4, 6] {
            for i in [0, 4] {
                // SAFETY: as above.
                unsafe {
                    let a = _mm256_loadu2_m128d(lines[i + 2].add(j), lines[i].add(j));
                    let b = _mm256_loadu2_m128d(lines[i + 3].add(j), lines[i + 1].add(j));
                    let to = to.offset(j as isize * stride).add(i);
                    _mm256_storeu_pd(to, _mm256_unpacklo_pd(a, b));
                    _mm256_storeu_pd(to.offset(stride), _mm256_unpackhi_pd(a, b));
                }
            }
        }
        return;
    }
    let _ = level;
    for (i, line) in lines.into_iter().enumerate() {
        // SAFETY: the caller vouches for these elements.
        (0..8).for_each(|j| unsafe { *to.offset(j as isize * stride).add(i) = *line.add(j) });
    }
}
