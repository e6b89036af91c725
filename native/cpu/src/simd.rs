//! Runs code compiled for the best instruction set that the processor has.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Portable,
    Neon,
    Avx2,
    Avx512,
}

/// The size of a cache line.
pub(crate) const LINE_BYTES: usize = 64;

static SELECTED: AtomicU8 = AtomicU8::new(Level::Portable as u8);

impl Level {
    pub const ALL: [Self; 4] = [Self::Portable, Self::Neon, Self::Avx2, Self::Avx512];

    pub fn name(self) -> &'static str {
        ["portable", "neon", "avx2", "avx512"][self as usize]
    }

    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            Self::Neon => cfg!(target_arch = "aarch64"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::is_available() && is_x86_feature_detected!("f16c"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => pulp::x86::V4::is_available() && Self::Avx2.is_available(),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }

    /// How many f32 a vector holds.
    pub(crate) fn lanes(self) -> usize {
        [4, 4, 8, 16][self as usize]
    }

    /// How many vectors it takes to keep the processor busy with one formula.
    pub(crate) const fn vectors(self) -> usize {
        [4, 8, 8, 4][self as usize]
    }

    pub(crate) fn best() -> Self {
        Self::ALL.into_iter().rfind(|level| level.is_available()).unwrap_or(Self::Portable)
    }

    /// `a * b + c`, rounded once where the processor can do that quickly.
    #[inline(always)]
    pub(crate) fn mul_add<T: num_traits::Float>(self, a: T, b: T, c: T) -> T {
        if self == Self::Portable { a * b + c } else { a.mul_add(b, c) }
    }
}

pub(crate) fn select(level: Level) {
    assert!(level.is_available());
    SELECTED.store(level as u8, Relaxed);
}

/// A level that the processor has.
#[inline(always)]
pub(crate) fn level() -> Level {
    Level::ALL[usize::from(SELECTED.load(Relaxed)) % Level::ALL.len()]
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) enum Maker {
    Amd,
    Intel,
    Other,
}

/// Who made the processor.
pub(crate) fn maker() -> Maker {
    // Asking the processor is slow in a virtual machine.
    static MAKER: LazyLock<Maker> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        #[allow(unused_unsafe, reason = "older compilers need it")]
        // SAFETY: every such processor has the instruction.
        match &unsafe { std::arch::x86_64::__cpuid(0) }.ebx.to_le_bytes() {
            b"Auth" => return Maker::Amd,
            b"Genu" => return Maker::Intel,
            _ => {}
        }
        Maker::Other
    });
    *MAKER
}

/// Whether the selected level comes with an instruction for bf16 products that is worth using. It is
/// known to be twice as quick as those for f32 only on AMD's processors.
pub(crate) fn multiplies_bf16() -> bool {
    #[cfg(target_arch = "x86_64")]
    if level() == Level::Avx512 && maker() == Maker::Amd {
        return is_x86_feature_detected!("avx512bf16");
    }
    false
}

/// Compiles `body` once for each level, so that its loops vectorise, and runs the selected one.
///
/// The closure, and all that it calls in its loops, must be `#[inline(always)]`. Its argument is
/// then a constant.
#[inline(always)]
pub(crate) fn vectorized<R>(body: impl FnOnce(Level) -> R) -> R {
    match level() {
        // SAFETY: `select` admits only levels that the processor has.
        #[cfg(target_arch = "x86_64")]
        Level::Avx512 => unsafe { with_avx512(body) },
        // SAFETY: as above.
        #[cfg(target_arch = "x86_64")]
        Level::Avx2 => unsafe { with_avx2(body) },
        #[cfg(target_arch = "aarch64")]
        Level::Neon => body(Level::Neon),
        _ => body(Level::Portable),
    }
}

pub(crate) fn with_baseline<R>(body: impl FnOnce(Level) -> R) -> R {
    body(Level::Portable)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")]
pub(crate) fn with_avx2<R>(body: impl FnOnce(Level) -> R) -> R {
    body(Level::Avx2)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,lzcnt,popcnt")]
pub(crate) fn with_avx512<R>(body: impl FnOnce(Level) -> R) -> R {
    body(Level::Avx512)
}

/// As [`vectorized`], for a body that also takes the level's instructions as a [`pulp::Simd`], and
/// [`Level::vectors`] as a constant. It must be used in an `unsafe` block, for which it is sound:
/// `select` admits only levels that the processor has.
macro_rules! with_instructions {
    (|$simd:ident, $level:ident, $vectors:ident| $body:expr) => {{
        macro_rules! with {
            ($which:ident, $enable:path, $instructions:expr) => {{
                const $vectors: usize = Level::$which.vectors();
                let $simd = $instructions;
                $enable(
                    #[inline(always)]
                    |_: Level| {
                        let $level = Level::$which;
                        $body
                    },
                )
            }};
        }
        use $crate::simd;
        match simd::level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => with!(Avx512, simd::with_avx512, pulp::x86::V4::new_unchecked()),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => with!(Avx2, simd::with_avx2, pulp::x86::V3::new_unchecked()),
            #[cfg(target_arch = "aarch64")]
            Level::Neon => with!(Neon, simd::with_baseline, pulp::aarch64::Neon::new_unchecked()),
            _ => with!(Portable, simd::with_baseline, pulp::Scalar128b),
        }
    }};
}

pub(crate) use with_instructions;

/// How far ahead a loop that only streams memory asks for it. The processor's own guesses reach
/// less far, and leave even the last-level cache idle for a quarter of the time.
const LEAD_BYTES: usize = 8 << 10;

/// Asks for what lies [`LEAD_BYTES`] beyond `chunk`.
#[inline(always)]
pub(crate) fn prefetch_beyond<T>(chunk: &[T]) {
    prefetch_run(chunk.as_ptr().wrapping_byte_add(LEAD_BYTES), chunk.len());
}

/// As [`prefetch`], for `count` elements.
#[inline(always)]
pub(crate) fn prefetch_run<T>(start: *const T, count: usize) {
    for line in 0..(count * size_of::<T>()).div_ceil(LINE_BYTES) {
        prefetch(start.wrapping_byte_add(line * LINE_BYTES));
    }
}

/// Hints that the cache line at `address`, which need not be valid, will be read soon.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    hint::<true>(address.cast());
}

/// The same for a line that can wait in the second-level cache, and leave the first to others.
#[inline(always)]
pub(crate) fn prefetch_for_later<T>(address: *const T) {
    hint::<false>(address.cast());
}

#[inline(always)]
fn hint<const SOON: bool>(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if SOON {
            _mm_prefetch::<_MM_HINT_T0>(address)
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address)
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
