//! The loops that primitives are made of.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use crate::simd::Level;
use crate::tile::{Extent, Tile};

/// The operands of one primitive: its output, then its arguments.
pub struct Call {
    pub tiles: [Tile; 4],
    pub extent: Extent,
    /// Whether a loop that only streams memory should fetch it ahead.
    pub fetches: bool,
}

/// # Safety
/// The tiles hold `extent` valid elements of the primitive's types, in dense rows, except that
/// the later operands of arithmetic may have a column stride of zero. The output overlaps no argument.
pub type Primitive = unsafe fn(&Call);

/// Finds a bad element in the first argument. As safe as a [`Primitive`].
pub type Search = unsafe fn(&Call) -> Option<i64>;

impl Call {
    pub fn of(out: Tile, a: Tile, extent: Extent) -> Self {
        Self { tiles: [out, a, a, a], extent, fetches: false }
    }

    #[inline(always)]
    pub(super) fn start<T>(&self, operand: usize, row: usize) -> *mut T {
        let tile = self.tiles[operand];
        tile.start.cast::<T>().wrapping_offset(row as isize * tile.row_stride)
    }

    /// # Safety
    /// The row is valid and dense.
    #[inline(always)]
    pub(super) unsafe fn row<T>(&self, operand: usize, row: usize) -> &[T] {
        // SAFETY: passed on from the caller.
        unsafe { from_raw_parts(self.start(operand, row), self.extent[1]) }
    }

    /// # Safety
    /// The row is valid and dense, and nothing else refers to it.
    #[inline(always)]
    pub(super) unsafe fn out_row<'a, T>(&self, row: usize) -> &'a mut [T] {
        // SAFETY: passed on from the caller.
        unsafe { from_raw_parts_mut(self.start(0, row), self.extent[1]) }
    }
}

/// # Safety
/// As for a [`Primitive`].
#[inline(always)]
pub unsafe fn singles<A: Copy, O>(call: &Call, level: Level, f: impl Fn(Level, A) -> O) {
    for row in 0..call.extent[0] {
        // SAFETY: passed on from the caller.
        let (out, a) = unsafe { (call.out_row(row), call.row(1, row)) };
        for (out, &a) in out.iter_mut().zip(a) {
            *out = f(level, a);
        }
    }
}

/// # Safety
/// As for a [`Primitive`].
#[inline(always)]
pub unsafe fn pairs<A: Copy, O>(call: &Call, level: Level, f: impl Fn(Level, A, A) -> O) {
    for row in 0..call.extent[0] {
        // SAFETY: passed on from the caller.
        unsafe {
            let (out, a) = (call.out_row(row), call.row(1, row));
            if call.tiles[2].col_stride == 0 {
                let b = *call.start(2, row);
                for (out, &a) in out.iter_mut().zip(a) {
                    *out = f(level, a, b);
                }
            } else {
                for ((out, &a), &b) in out.iter_mut().zip(a).zip(call.row(2, row)) {
                    *out = f(level, a, b);
                }
            }
        }
    }
}

/// A [`Primitive`] that applies a function to each element or pair. Only if `$vectorize` is it
/// compiled for every SIMD level, which slow functions and rare types would not repay.
macro_rules! primitive {
    ($vectorize:expr, |$level:pat_param, $a:ident: $A:ty| $body:expr) => {
        $crate::eval::loops::primitive!(@ singles, $vectorize, [$level, $a: $A] $body)
    };
    ($vectorize:expr, |$level:pat_param, $a:ident: $A:ty, $b:ident| $body:expr) => {
        $crate::eval::loops::primitive!(@ pairs, $vectorize, [$level, $a: $A, $b: $A] $body)
    };
    (@ $loop:ident, $vectorize:expr, [$($parameters:tt)+] $body:expr) => {
        |call: &$crate::eval::loops::Call| {
            let f = std::convert::identity(#[inline(always)] |$($parameters)+| $body);
            // SAFETY: the closure is only ever called as a `Primitive`.
            unsafe {
                if const { $vectorize } {
                    $crate::simd::vectorized(#[inline(always)] |level| $crate::eval::loops::$loop(call, level, f))
                } else {
                    $crate::eval::loops::$loop(call, $crate::simd::Level::Portable, f)
                }
            }
        }
    };
}

pub(super) use primitive;
