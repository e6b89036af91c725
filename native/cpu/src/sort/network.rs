//! A sorting network for up to sixteen vectors of 32-bit or 64-bit keys.

use super::keys::Key;
use super::quick::LEAF_VECTORS;

/// A vector of 32-bit words, one or two to each key `K`.
///
/// # Safety
/// Every method needs a processor with the vector's instructions.
pub trait Words: Copy {
    const WORDS: usize = size_of::<Self>() / 4;

    /// The keys from word `first` on, of the `words` at `from`, and the largest key in place of
    /// those that are missing. `words` fill at least one AVX2 vector.
    unsafe fn load<K: Key>(from: *const u32, first: usize, words: usize) -> Self;
    /// The smaller and the larger of each pair of keys.
    unsafe fn ordered<K>(self, other: Self) -> (Self, Self);
    /// Exchanges the words whose numbers differ by `mask`.
    unsafe fn exchanged(self, mask: i32) -> Self;
    /// The words of `set` whose numbers have `bit`, and the others of `self`.
    unsafe fn by_bit(self, set: Self, bit: i32) -> Self;
    unsafe fn interleaved<K>(self, other: Self) -> [Self; 2];
}

/// Sorts keys into `to`, or declines if they are too few or too many.
///
/// # Safety
/// The code is compiled for the instructions of `W`, and both have `length` keys.
#[inline(always)]
pub unsafe fn sort<W: Words, K: Key>(from: *const K, to: *mut K, length: usize) -> bool {
    let words = length * size_of::<K>() / 4;
    // SAFETY: passed on from the caller.
    unsafe {
        match words.div_ceil(W::WORDS) {
            _ if words < 8 => return false,
            ..=2 => network::<W, K, 2>(from, to, length),
            3..=4 => network::<W, K, 4>(from, to, length),
            5..=8 => network::<W, K, 8>(from, to, length),
            9..=LEAF_VECTORS => network::<W, K, LEAF_VECTORS>(from, to, length),
            _ => return false,
        }
    }
    true
}

/// A bitonic sort in which the key of rank `lane * N + i` ends in vector `i`, so that most steps
/// compare whole vectors and need no shuffle.
///
/// # Safety
/// As for [`sort`], with at most `N` vectors of keys.
#[inline(always)]
unsafe fn network<W: Words, K: Key, const N: usize>(from: *const K, to: *mut K, length: usize) {
    let words = length * size_of::<K>() / 4;
    // SAFETY: passed on from the caller, and the vectors hold at least `length` keys.
    unsafe {
        let mut v = [W::load::<K>(from.cast(), 0, words); N];
        for (i, vector) in v.iter_mut().enumerate().skip(1) {
            *vector = W::load::<K>(from.cast(), i * W::WORDS, words);
        }
        macro_rules! steps {
            ($($mask:literal)+) => { $(between_vectors::<W, K, N, $mask>(&mut v);)+ };
        }
        macro_rules! merge {
            ($bit:literal $($lower:literal)*) => {
                if $bit * 4 >= size_of::<K>() && $bit < W::WORDS {
                    mirrored::<W, K, N, $bit>(&mut v);
                    $(within_vectors::<W, K, N, $lower>(&mut v);)*
                    steps!(8 4 2 1);
                }
            };
        }
        steps!(1 3 1);
        if N > 4 {
            steps!(7 2 1);
        }
        if N > 8 {
            steps!(15 4 2 1);
        }
        merge!(1);
        merge!(2 1);
        merge!(4 2 1);
        merge!(8 4 2 1);
        for _ in 0..N.ilog2() {
            let before = v;
            for i in 0..N / 2 {
                [v[2 * i], v[2 * i + 1]] = before[i].interleaved::<K>(before[i + N / 2]);
            }
        }
        to.copy_from_nonoverlapping(v.as_ptr().cast(), length);
    }
}

/// # Safety
/// As for the methods of [`Words`].
#[inline(always)]
unsafe fn between_vectors<W: Words, K, const N: usize, const MASK: usize>(v: &mut [W; N]) {
    for i in 0..N {
        if i < i ^ MASK && i ^ MASK < N {
            // SAFETY: passed on from the caller.
            (v[i], v[i ^ MASK]) = unsafe { v[i].ordered::<K>(v[i ^ MASK]) };
        }
    }
}

/// # Safety
/// As for the methods of [`Words`].
#[inline(always)]
unsafe fn within_vectors<W: Words, K, const N: usize, const BIT: i32>(v: &mut [W; N]) {
    if BIT as usize * 4 >= size_of::<K>() {
        for keys in v {
            // SAFETY: passed on from the caller.
            unsafe {
                let (low, high) = keys.ordered::<K>(keys.exchanged(BIT));
                *keys = low.by_bit(high, BIT);
            }
        }
    }
}

/// Starts to merge runs of `BIT` words' lanes, by comparing each key with its mirror image.
///
/// # Safety
/// As for the methods of [`Words`].
#[inline(always)]
unsafe fn mirrored<W: Words, K, const N: usize, const BIT: i32>(v: &mut [W; N]) {
    let mirror = 2 * BIT - size_of::<K>() as i32 / 4;
    for i in 0..N / 2 {
        // SAFETY: passed on from the caller.
        unsafe {
            let (low, high) = v[i].ordered::<K>(v[N - 1 - i].exchanged(mirror));
            (v[i], v[N - 1 - i]) = (low.by_bit(high, BIT), high.by_bit(low, BIT).exchanged(mirror));
        }
    }
}

/// Implements [`Words`] with bodies that are made of the vector's instructions.
macro_rules! words {
    ($type:ty { $(fn $name:ident$(<$key:ident $(: $bound:ident)?>)?($($parameters:tt)*) -> $result:ty $body:block)+ }) => {
        impl $crate::sort::network::Words for $type {$(
            #[inline(always)]
            unsafe fn $name$(<$key $(: $bound)?>)?($($parameters)*) -> $result {
                // SAFETY: passed on from the caller.
                unsafe { $body }
            }
        )+}
    };
}

pub(super) use words;
