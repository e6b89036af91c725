//! Runs loops compiled for the processor's best instruction set.

/// The closure, and all that it calls in its loops, must be `#[inline(always)]`.
///
/// The bound makes it a plain `FnOnce`. Any other closure is called through a shim that is not inlined.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(body)
}
