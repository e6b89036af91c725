//! Preparing a small kernel takes longer than running it, so one that is run again does that once.

use std::any::Any;

use tenrec_core::layout::Strides;
use tenrec_core::{Array, Memo};

/// What `prepare` gave on the first run, unless the arguments now have other strides.
#[inline(always)]
pub fn for_strides<'a, T: Any + Send + Sync>(
    memo: &'a Memo,
    args: &[Array],
    prepare: impl FnOnce() -> T,
) -> Option<&'a T> {
    let strides = || args.iter().map(|arg| &arg.layout().strides);
    let kept = memo.get_or_init(|| Box::new((prepare(), strides().cloned().collect::<Vec<_>>())));
    let (prepared, first) = kept.downcast_ref::<(T, Vec<Strides>)>()?;
    strides().zip(first).all(|(now, first)| now.iter().eq(first)).then_some(prepared)
}
