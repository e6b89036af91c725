//! Runs loops compiled for the processor's best instruction set.

/// The closure, and all that it calls in its loops, must be `#[inline(always)]`.
///
/// The bound makes it a plain `FnOnce`. Any other closure is called through a shim that is not inlined.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}

/// Hints that `count` entries from `start` on, which need not be valid, will be used soon.
#[inline(always)]
pub fn prefetch_all<T>(start: *const T, count: usize) {
    #[cfg(target_arch = "x86_64")]
    for byte in (0..count * size_of::<T>()).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_byte_add(byte).cast()) };
    }
    let _ = (start, count);
}
