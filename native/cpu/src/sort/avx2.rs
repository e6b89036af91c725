//! Partitions, and the steps of a sorting network, on vectors of eight 32-bit or four 64-bit keys.

use std::arch::x86_64::*;

use super::keys::Key;
use super::network::{self, words};

const fn lanes<K>() -> usize {
    size_of::<__m256i>() / size_of::<K>()
}

/// For each set of 32-bit words, as bits: the order that puts the others first. No word overtakes
/// another of its kind, so the two halves of a 64-bit key stay together.
#[repr(align(32))]
struct Orders([[u32; 8]; 256]);

static ORDERS: Orders = {
    let mut orders = [[0; 8]; 256];
    let mut i = 0;
    while i < 256 * 8 {
        let (set, word) = (i as u32 / 8, i as u32 % 8);
        let earlier = (set & ((1 << word) - 1)).count_ones();
        let place =
            if set >> word & 1 == 1 { 8 - set.count_ones() + earlier } else { word - earlier };
        orders[set as usize][place as usize] = word;
        i += 1;
    }
    Orders(orders)
};

#[inline]
#[target_feature(enable = "avx2")]
fn splat<K: Key>(key: K) -> __m256i {
    if lanes::<K>() == 8 {
        _mm256_set1_epi32(key.into() as i32)
    } else {
        _mm256_set1_epi64x(key.into())
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn greater<K>(a: __m256i, b: __m256i) -> __m256i {
    if lanes::<K>() == 8 { _mm256_cmpgt_epi32(a, b) } else { _mm256_cmpgt_epi64(a, b) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn word_numbers() -> __m256i {
    _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)
}

/// See [`super::quick`]'s own.
///
/// # Safety
/// The processor has AVX2. Both have `length` keys, at least two vectors, and they are disjoint.
#[target_feature(enable = "avx2,popcnt")]
pub unsafe fn partition<K: Key>(from: *const K, to: *mut K, length: usize, pivot: K) -> usize {
    let (pivot, words) = (splat(pivot), length * size_of::<K>() / 4);
    let (from, to, odd) = (from.cast::<u32>(), to.cast::<u32>(), words % 8);
    // SAFETY: a vector is written to both ends of the gap that the unmoved keys will fill.
    unsafe {
        let arrange = |start: usize, ignored: usize| {
            let keys = _mm256_loadu_si256(from.add(start).cast());
            let high = _mm256_movemask_ps(_mm256_castsi256_ps(greater::<K>(keys, pivot))) as usize
                & !ignored
                & 0xFF;
            (
                _mm256_permutevar8x32_epi32(
                    keys,
                    _mm256_load_si256(ORDERS.0[high].as_ptr().cast()),
                ),
                high.count_ones() as usize,
            )
        };
        // The odd words go first. The rest of their vector ranks between their low and high ones.
        let (keys, mut high) = arrange(0, 0xFF << odd);
        _mm256_storeu_si256(to.cast(), keys);
        let mut low = odd - high;
        _mm256_storeu_si256(to.add(words - 8).cast(), keys);
        // The gap is now whole vectors, so the two writes are either disjoint or the same.
        for vector in 0..words / 8 {
            let (keys, count) = arrange(odd + 8 * vector, 0);
            _mm256_storeu_si256(to.add(low).cast(), keys);
            _mm256_storeu_si256(to.add(words - high - 8).cast(), keys);
            (low, high) = (low + 8 - count, high + count);
        }
        low * 4 / size_of::<K>()
    }
}

/// # Safety
/// As for [`network::sort`], on a processor with AVX2.
#[target_feature(enable = "avx2")]
pub unsafe fn sort<K: Key>(from: *const K, to: *mut K, length: usize) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { network::sort::<__m256i, K>(from, to, length) }
}

words!(__m256i {
    fn load<K: Key>(from: *const u32, first: usize, words: usize) -> Self {
        // A load that would pass the end starts earlier, and what it sees again is left out.
        let start = first.min(words - 8);
        let seen = _mm256_cmpgt_epi32(_mm256_set1_epi32((first - start) as i32), word_numbers());
        _mm256_blendv_epi8(_mm256_loadu_si256(from.add(start).cast()), splat(K::max_value()), seen)
    }
    fn ordered<K>(self, other: Self) -> (Self, Self) {
        if lanes::<K>() == 8 {
            return (_mm256_min_epi32(self, other), _mm256_max_epi32(self, other));
        }
        let swap = greater::<K>(self, other);
        (_mm256_blendv_epi8(self, other, swap), _mm256_blendv_epi8(other, self, swap))
    }
    fn exchanged(self, mask: i32) -> Self {
        _mm256_permutevar8x32_epi32(self, _mm256_xor_si256(word_numbers(), _mm256_set1_epi32(mask)))
    }
    fn by_bit(self, set: Self, bit: i32) -> Self {
        let bit = _mm256_set1_epi32(bit);
        let chosen = _mm256_cmpeq_epi32(_mm256_and_si256(word_numbers(), bit), bit);
        _mm256_blendv_epi8(self, set, chosen)
    }
    fn interleaved<K>(self, other: Self) -> [Self; 2] {
        let (even, odd) = if lanes::<K>() == 8 {
            (_mm256_unpacklo_epi32(self, other), _mm256_unpackhi_epi32(self, other))
        } else {
            (_mm256_unpacklo_epi64(self, other), _mm256_unpackhi_epi64(self, other))
        };
        [_mm256_permute2x128_si256::<0x20>(even, odd), _mm256_permute2x128_si256::<0x31>(even, odd)]
    }
});
