//! Running folds along the middle axis of a rank-3 array.
//!
//! Lines are folded a chunk at a time. A sum starts afresh in each chunk, and the total of the
//! earlier ones is added to every result, which bounds its rounding error.

use std::mem::MaybeUninit;
use std::slice;

use num_complex::{Complex, Complex32, Complex64};
use tenrec_core::expr::Fold;
use tenrec_core::{Array, Result};

use crate::element::{Lane, Real, by_lane, by_real_lane};
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

const CHUNK: usize = 1 << 13;
/// How many neighbouring lines advance together.
const STRIP: usize = 512;
const NANOS_PER_ELEMENT: f64 = 0.7;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(workers: &Workers, fold: Fold, x: &Array, out: &Array) -> Result<()> {
    let scanner = match fold {
        Fold::Sum => by_lane!(x.dtype(), T => advance::<T, Sum> as unsafe fn(&Part)),
        Fold::Product => by_lane!(x.dtype(), T => advance::<T, Product> as unsafe fn(&Part)),
        Fold::Min => by_real_lane!(x.dtype(), T => advance::<T, Min> as unsafe fn(&Part)),
        Fold::Max => by_real_lane!(x.dtype(), T => advance::<T, Max> as unsafe fn(&Part)),
    };
    let (x, width) = (workers.cx.dense(x)?, x.dtype().width());
    let [outer, length, inner] = [0, 1, 2].map(|axis| out.shape()[axis]);
    let mut carries = Scratch::new(if length > CHUNK { outer * inner * CARRY_BYTES } else { 0 })?;
    let (from, to) = (Shared::new(x.address()), Shared::new(out.address()));
    let (carries, strips) = (Shared::new(carries.address::<u8>()), inner.div_ceil(STRIP));
    for start in (0..length).step_by(CHUNK) {
        workers.cx.check_wanted()?;
        let steps = CHUNK.min(length - start);
        workers.ranges(
            outer * strips,
            (outer * steps * inner) as f64 * NANOS_PER_ELEMENT,
            |tasks| {
                for task in tasks {
                    let (matrix, line) = if strips == 1 {
                        (task, 0)
                    } else {
                        (task / strips, task % strips * STRIP)
                    };
                    let offset = ((matrix * length + start) * inner + line) * width;
                    let part = Part {
                        from: from.get().wrapping_add(offset),
                        to: to.get().wrapping_add(offset),
                        carries: carries.get().wrapping_add((matrix * inner + line) * CARRY_BYTES),
                        lines: STRIP.min(inner - line),
                        steps,
                        stride: inner,
                        is_first: start == 0,
                        is_last: start + steps == length,
                    };
                    // SAFETY: both arrays are row-major, and these lines are this task's alone.
                    unsafe { scanner(&part) };
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// Room for the widest total.
const CARRY_BYTES: usize = size_of::<Complex64>();

/// One chunk of some neighbouring lines.
struct Part {
    from: *const u8,
    to: *mut u8,
    /// Each line's total before this chunk, unless it is the first; after it, unless it is the last.
    carries: *mut u8,
    lines: usize,
    steps: usize,
    stride: usize,
    is_first: bool,
    is_last: bool,
}

/// # Safety
/// The part describes valid elements of type `T`, and nothing else uses its results or carries.
unsafe fn advance<T: Widen, S: Step<T::Wide>>(part: &Part) {
    let &Part { lines, steps, stride, is_first, is_last, .. } = part;
    let (from, to, carries) =
        (part.from.cast::<T>(), part.to.cast::<T>(), part.carries.cast::<T::Wide>());
    let mut totals = MaybeUninit::<[T::Wide; STRIP]>::uninit();
    // SAFETY: every access is to one of the part's elements or carries, and totals are written first.
    unsafe {
        let start = |line: usize| match (*from.add(line)).widen() {
            first if is_first || S::RESTARTS => first,
            first => S::join(*carries.add(line), first),
        };
        let whole = |line: usize, total| {
            if S::RESTARTS && !is_first { S::join(*carries.add(line), total) } else { total }
        };
        let totals = totals.as_mut_ptr().cast::<T::Wide>();
        for line in 0..lines {
            totals.add(line).write(start(line));
            *to.add(line) = T::narrow(whole(line, *totals.add(line)));
        }
        let totals = slice::from_raw_parts_mut(totals, lines);
        if let [only] = totals {
            // The total stays in a register.
            *only = (1..steps).fold(*only, |total, step| {
                let total = S::join(total, (*from.add(step * stride)).widen());
                *to.add(step * stride) = T::narrow(whole(0, total));
                total
            });
        } else {
            for step in 1..steps {
                for (line, total) in totals.iter_mut().enumerate() {
                    *total = S::join(*total, (*from.add(step * stride + line)).widen());
                    *to.add(step * stride + line) = T::narrow(whole(line, *total));
                }
            }
        }
        if !is_last {
            (0..lines).for_each(|line| *carries.add(line) = whole(line, totals[line]));
        }
    }
}

/// A lane, and the type in which its totals are kept.
trait Widen: Lane {
    type Wide: Lane;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! widen {
    ($($type:ty => $wide:ty),+: |$x:ident| $convert:expr) => {$(
        impl Widen for $type {
            type Wide = $wide;
            #[inline(always)]
            fn widen(self) -> $wide { let $x = self; $convert }
            #[inline(always)]
            fn narrow($x: $wide) -> Self { $convert }
        }
    )+};
}

widen!(i32 => i32, u32 => u32, i64 => i64, u64 => u64, f64 => f64, Complex64 => Complex64: |x| x);
widen!(f32 => f64: |x| x as _);
widen!(Complex32 => Complex64: |x| Complex::new(x.re as _, x.im as _));

trait Step<T> {
    /// Whether each chunk is folded by itself. A chunk's own product could overflow.
    const RESTARTS: bool;
    fn join(earlier: T, later: T) -> T;
}

macro_rules! steps {
    ($($name:ident: $bound:ident::$join:ident, restarts: $restarts:literal;)+) => {$(
        struct $name;

        impl<T: $bound> Step<T> for $name {
            const RESTARTS: bool = $restarts;
            #[inline(always)]
            fn join(earlier: T, later: T) -> T { earlier.$join(later) }
        }
    )+};
}

steps! {
    Sum: Lane::plus, restarts: true;
    Product: Lane::times, restarts: false;
    Min: Real::smaller, restarts: false;
    Max: Real::larger, restarts: false;
}
