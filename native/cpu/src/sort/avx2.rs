//! Partitions and sorting networks on vectors of eight 32-bit or four 64-bit keys.

use std::arch::x86_64::*;
use std::array;

use super::keys::Key;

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

/// Sorts from one to sixteen vectors of keys into `to`, and declines other lengths.
///
/// # Safety
/// The processor has AVX2, and both have `length` keys.
#[target_feature(enable = "avx2")]
pub unsafe fn sort<K: Key>(from: *const K, to: *mut K, length: usize) -> bool {
    // SAFETY: passed on from the caller.
    unsafe {
        match length.div_ceil(lanes::<K>()) {
            _ if length < lanes::<K>() => return false,
            ..=2 => network::<K, 2>(from, to, length),
            3..=4 => network::<K, 4>(from, to, length),
            5..=8 => network::<K, 8>(from, to, length),
            9..=16 => network::<K, 16>(from, to, length),
            _ => return false,
        }
    }
    true
}

/// A bitonic sort in which the key of rank `lane * N + i` ends in vector `i`, so that most steps
/// compare whole vectors and need no shuffle.
///
/// # Safety
/// As for [`sort`], with from one to `N` vectors of keys.
#[target_feature(enable = "avx2")]
unsafe fn network<K: Key, const N: usize>(from: *const K, to: *mut K, length: usize) {
    let (words, mut v) = (length * size_of::<K>() / 4, [splat(K::max_value()); N]);
    for (i, vector) in v.iter_mut().enumerate() {
        // A load that would pass the end starts earlier, and what it sees again is left out.
        let start = (8 * i).min(words - 8);
        let seen = _mm256_cmpgt_epi32(_mm256_set1_epi32((8 * i - start) as i32), word_numbers());
        // SAFETY: the vector is inside `from`.
        *vector = _mm256_blendv_epi8(
            unsafe { _mm256_loadu_si256(from.cast::<u32>().add(start).cast()) },
            *vector,
            seen,
        );
    }
    macro_rules! steps {
        ($($mask:literal)+) => { $(between_vectors::<K, N, $mask>(&mut v);)+ };
    }
    steps!(1 3 1);
    if N > 4 {
        steps!(7 2 1);
    }
    if N > 8 {
        steps!(15 4 2 1);
    }
    if lanes::<K>() == 8 {
        mirrored::<K, N, 1>(&mut v);
        steps!(8 4 2 1);
    }
    mirrored::<K, N, 2>(&mut v);
    within_vectors::<K, N, 1>(&mut v);
    steps!(8 4 2 1);
    mirrored::<K, N, 4>(&mut v);
    within_vectors::<K, N, 2>(&mut v);
    within_vectors::<K, N, 1>(&mut v);
    steps!(8 4 2 1);
    for _ in 0..N.ilog2() {
        v = array::from_fn(|i| interleaved::<K>(v[i / 2], v[(i + N) / 2])[i % 2]);
    }
    // SAFETY: the vectors hold at least `length` keys.
    unsafe { to.copy_from_nonoverlapping(v.as_ptr().cast(), length) };
}

/// The smaller and the larger of each pair of keys.
#[inline]
#[target_feature(enable = "avx2")]
fn ordered<K>(a: __m256i, b: __m256i) -> (__m256i, __m256i) {
    if lanes::<K>() == 8 {
        return (_mm256_min_epi32(a, b), _mm256_max_epi32(a, b));
    }
    let swap = greater::<K>(a, b);
    (_mm256_blendv_epi8(a, b, swap), _mm256_blendv_epi8(b, a, swap))
}

/// Exchanges the keys whose words' numbers differ by `mask`.
#[inline]
#[target_feature(enable = "avx2")]
fn exchanged<K>(keys: __m256i, mask: i32) -> __m256i {
    let mask = if lanes::<K>() == 8 { mask } else { mask & !1 };
    _mm256_permutevar8x32_epi32(keys, _mm256_xor_si256(word_numbers(), _mm256_set1_epi32(mask)))
}

/// The words of `set` whose numbers have `bit`, and the others of `clear`.
#[inline]
#[target_feature(enable = "avx2")]
fn by_bit(clear: __m256i, set: __m256i, bit: i32) -> __m256i {
    let bit = _mm256_set1_epi32(bit);
    _mm256_blendv_epi8(clear, set, _mm256_cmpeq_epi32(_mm256_and_si256(word_numbers(), bit), bit))
}

#[inline]
#[target_feature(enable = "avx2")]
fn between_vectors<K, const N: usize, const MASK: usize>(v: &mut [__m256i; N]) {
    for i in 0..N {
        if i < i ^ MASK && i ^ MASK < N {
            (v[i], v[i ^ MASK]) = ordered::<K>(v[i], v[i ^ MASK]);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn within_vectors<K, const N: usize, const BIT: i32>(v: &mut [__m256i; N]) {
    if BIT as usize * 4 >= size_of::<K>() {
        for keys in v {
            let (low, high) = ordered::<K>(*keys, exchanged::<K>(*keys, BIT));
            *keys = by_bit(low, high, BIT);
        }
    }
}

/// Starts to merge runs of `BIT` words' lanes, by comparing each key with its mirror image.
#[inline]
#[target_feature(enable = "avx2")]
fn mirrored<K, const N: usize, const BIT: i32>(v: &mut [__m256i; N]) {
    for i in 0..N / 2 {
        let (low, high) = ordered::<K>(v[i], exchanged::<K>(v[N - 1 - i], 2 * BIT - 1));
        (v[i], v[N - 1 - i]) =
            (by_bit(low, high, BIT), exchanged::<K>(by_bit(high, low, BIT), 2 * BIT - 1));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn interleaved<K>(a: __m256i, b: __m256i) -> [__m256i; 2] {
    let (even, odd) = if lanes::<K>() == 8 {
        (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b))
    } else {
        (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b))
    };
    [_mm256_permute2x128_si256::<0x20>(even, odd), _mm256_permute2x128_si256::<0x31>(even, odd)]
}
