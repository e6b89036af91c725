//! Partitions, and the steps of a sorting network, on vectors of sixteen 32-bit or eight 64-bit keys.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::keys::Key;
use super::network::{self, words};
use crate::simd::prefetch;

/// How many words ahead a partition fetches at each of the two ends that it writes.
const LEAD: usize = 128;

const fn is_narrow<K>() -> bool {
    size_of::<K>() == 4
}

#[inline(always)]
fn splat<K: Key>(key: K) -> __m512i {
    if is_narrow::<K>() { cast([key.into() as i32; 16]) } else { cast([key.into(); 8]) }
}

/// The mask of the first `count` words, of at most sixteen.
#[inline(always)]
fn first(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}

/// The vector of `$body` for each word's number.
macro_rules! numbered {
    (|$word:ident| $body:expr) => {{
        let mut words = [0i32; 16];
        for $word in 0..16 {
            words[$word as usize] = $body;
        }
        cast(words)
    }};
}

/// See [`super::quick`]'s own.
///
/// # Safety
/// The processor has AVX-512. Both have `length` keys, and they are disjoint.
#[target_feature(enable = "avx512f,avx512dq,avx512bw,bmi2,popcnt")]
pub unsafe fn partition<K: Key>(from: *const K, to: *mut K, length: usize, pivot: K) -> usize {
    let (pivot, words) = (splat(pivot), length * size_of::<K>() / 4);
    let (from, to) = (from.cast::<u32>(), to.cast::<u32>());
    let (mut low, mut high) = (0, words);
    let key = size_of::<K>() as i32 / 4;
    let reversed = numbered!(|word| 16 - key - word / key * key + word % key);
    let mut place = |start: usize, count: usize, is_roomy: bool| {
        // SAFETY: the masks keep to `count` words, and to the gap that the unmoved keys will fill.
        // A roomy gap holds a whole vector at each end.
        unsafe {
            let keys = _mm512_maskz_loadu_epi32(first(count), from.add(start).cast());
            // Compressing straight to memory is very slow on some processors.
            let (lows, highs, above) = if is_narrow::<K>() {
                let above = _mm512_mask_cmpgt_epi32_mask(first(count), keys, pivot);
                (
                    _mm512_mask_compress_epi32(keys, !above, keys),
                    _mm512_mask_compress_epi32(keys, above, keys),
                    above.count_ones() as usize,
                )
            } else {
                let above = _mm512_mask_cmpgt_epi64_mask(first(count / 2) as u8, keys, pivot);
                (
                    _mm512_mask_compress_epi64(keys, !above, keys),
                    _mm512_mask_compress_epi64(keys, above, keys),
                    2 * above.count_ones() as usize,
                )
            };
            // Whatever overshoots the low keys lands in the gap, and is written over.
            _mm512_mask_storeu_epi32(to.add(low).cast(), first(count), lows);
            if is_roomy {
                _mm512_storeu_epi32(
                    to.add(high - 16).cast(),
                    _mm512_permutexvar_epi32(reversed, highs),
                );
            } else {
                _mm512_mask_storeu_epi32(to.add(high - above).cast(), first(above), highs);
            }
            (low, high) = (low + count - above, high - above);
        }
        prefetch(from.wrapping_add(start + 2 * LEAD));
        prefetch(to.wrapping_add(low + LEAD));
        prefetch(to.wrapping_add(high).wrapping_sub(LEAD));
    };
    let roomy = words.saturating_sub(16) / 16;
    for vector in 0..roomy {
        place(16 * vector, 16, true);
    }
    for start in (16 * roomy..words).step_by(16) {
        place(start, 16.min(words - start), false);
    }
    low * 4 / size_of::<K>()
}

/// # Safety
/// As for [`network::sort`], on a processor with AVX-512.
#[target_feature(enable = "avx512f,avx512dq,avx512bw,bmi2")]
pub unsafe fn sort<K: Key>(from: *const K, to: *mut K, length: usize) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { network::sort::<__m512i, K>(from, to, length) }
}

words!(__m512i {
    fn load<K: Key>(from: *const u32, start: usize, words: usize) -> Self {
        let present = first(words.saturating_sub(start).min(16));
        _mm512_mask_loadu_epi32(splat(K::max_value()), present, from.wrapping_add(start).cast())
    }
    fn ordered<K>(self, other: Self) -> (Self, Self) {
        if is_narrow::<K>() {
            (_mm512_min_epi32(self, other), _mm512_max_epi32(self, other))
        } else {
            (_mm512_min_epi64(self, other), _mm512_max_epi64(self, other))
        }
    }
    fn exchanged(self, mask: i32) -> Self {
        _mm512_permutexvar_epi32(numbered!(|word| word ^ mask), self)
    }
    fn by_bit(self, set: Self, bit: i32) -> Self {
        _mm512_mask_mov_epi32(self, [0xAAAA, 0xCCCC, 0xF0F0, 0xFF00][bit.ilog2() as usize], set)
    }
    fn interleaved<K>(self, other: Self) -> [Self; 2] {
        let key = size_of::<K>() as i32 / 4;
        let lower = numbered!(|word| word / key % 2 * 16 + word / key / 2 * key + word % key);
        let upper = _mm512_add_epi32(lower, _mm512_set1_epi32(8));
        [_mm512_permutex2var_epi32(self, lower, other), _mm512_permutex2var_epi32(self, upper, other)]
    }
});
