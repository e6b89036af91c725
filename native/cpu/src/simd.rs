//! Runs code compiled for the best instruction set that the processor has.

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

/// Hints that the cache line at `address`, which need not be valid, will be read soon.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
