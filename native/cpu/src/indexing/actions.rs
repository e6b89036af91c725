//! What a gather or scatter does with the elements that it pairs.

use std::marker::PhantomData;
use std::slice;

use bytemuck::Pod;

use crate::element::Lane;

pub trait Action {
    type Element: Pod;
    /// Whether it copies to whole cache lines of the listed array past the caches.
    /// [`crate::streaming::finish`] must then follow.
    const STREAMS: bool;

    /// # Safety
    /// Both are valid, and nothing else uses the one that is written.
    unsafe fn on_element(indexed: *mut Self::Element, listed: *mut Self::Element);

    /// # Safety
    /// As for [`Action::on_element`], for `count` adjacent elements, at least two.
    unsafe fn on_run(indexed: *mut Self::Element, listed: *mut Self::Element, count: usize);
}

pub struct Take<T, const STREAMS: bool>(PhantomData<T>);
pub struct Put<T>(PhantomData<T>);
pub struct Add<T>(PhantomData<T>);

macro_rules! action {
    ([$($generics:tt)+] $type:ty, $streams:expr, |$indexed:ident, $listed:ident, $count:ident| $element:expr, $run:expr) => {
        impl<$($generics)+> Action for $type {
            type Element = T;
            const STREAMS: bool = $streams;

            #[inline(always)]
            unsafe fn on_element($indexed: *mut T, $listed: *mut T) {
                // SAFETY: the caller vouches for both elements.
                unsafe { $element }
            }

            #[inline(always)]
            unsafe fn on_run($indexed: *mut T, $listed: *mut T, $count: usize) {
                // SAFETY: the caller vouches for both runs, which are in different arrays.
                unsafe { $run }
            }
        }
    };
}

action!(
    [T: Pod, const STREAMS: bool] Take<T, STREAMS>,
    STREAMS,
    |indexed, listed, count| *listed = *indexed,
    copy_run(listed, indexed, count)
);
action!(
    [T: Pod] Put<T>,
    false,
    |indexed, listed, count| *indexed = *listed,
    copy_run(indexed, listed, count)
);
action!(
    [T: Lane] Add<T>,
    false,
    |indexed, listed, count| *indexed = (*indexed).plus(*listed),
    add_run(slice::from_raw_parts_mut(indexed, count), slice::from_raw_parts(listed, count))
);

#[inline(always)]
fn add_run<T: Lane>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = sum.plus(term));
}

/// Short runs take two overlapping moves, which cost less than a call to `memcpy`.
///
/// # Safety
/// The runs are valid, disjoint and at least two bytes long.
#[inline(always)]
unsafe fn copy_run<T>(to: *mut T, from: *const T, count: usize) {
    let (to, from, bytes) = (to.cast::<u8>(), from.cast::<u8>(), count * size_of::<T>());
    // SAFETY: each arm's piece is no longer than the run.
    unsafe {
        macro_rules! both_ends {
            ($piece:literal) => {{
                to.copy_from_nonoverlapping(from, $piece);
                to.add(bytes - $piece).copy_from_nonoverlapping(from.add(bytes - $piece), $piece);
            }};
        }
        match bytes {
            257.. => to.copy_from_nonoverlapping(from, bytes),
            129.. => both_ends!(128),
            65.. => both_ends!(64),
            32.. => both_ends!(32),
            16.. => both_ends!(16),
            8.. => both_ends!(8),
            4.. => both_ends!(4),
            _ => both_ends!(2),
        }
    }
}
