//! Running folds along the middle axis of a rank-3 array.
//!
//! Lines are folded a chunk at a time. A sum of floats starts afresh in each chunk, and the total of the
//! earlier ones is added to every result, which bounds its rounding error.

use num_complex::{Complex, Complex32, Complex64};
use tenrec_core::expr::Fold;
use tenrec_core::{Array, Result};

use crate::element::{Lane, Real, by_lane, by_real_lane};
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

const CHUNK: usize = 1 << 13;
/// How many neighbouring lines advance together.
const STRIP: usize = 512;
/// A line waits for each step on floats, and for the end of a short loop. So a few take turns.
const ABREAST: usize = 4;
const SHORT_LINE: usize = 16;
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
                let matrices = if strips == 1 { tasks.len() } else { 1 };
                for task in tasks.step_by(matrices) {
                    let (matrix, line) = (task / strips, task % strips * STRIP);
                    let offset = ((matrix * length + start) * inner + line) * width;
                    let part = Part {
                        from: from.get().wrapping_add(offset),
                        to: to.get().wrapping_add(offset),
                        carries: carries.get().wrapping_add((matrix * inner + line) * CARRY_BYTES),
                        lines: STRIP.min(inner - line),
                        steps,
                        stride: inner,
                        matrices,
                        matrix_stride: length * inner,
                        abreast: !x.dtype().is_integer() || length <= SHORT_LINE,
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
    /// The same lines of so many matrices.
    matrices: usize,
    matrix_stride: usize,
    /// Whether single lines advance [`ABREAST`] at a time.
    abreast: bool,
    is_first: bool,
    is_last: bool,
}

/// # Safety
/// The part describes valid elements of type `T`, and nothing else uses its results or carries.
unsafe fn advance<T: Widen, S: Step<T::Wide>>(part: &Part) {
    let (all, next) = (0..part.matrices, [1, size_of::<T::Wide>()]);
    // SAFETY: passed on from the caller.
    unsafe {
        match part.lines {
            1 => {
                let whole = if part.abreast { part.matrices / ABREAST * ABREAST } else { 0 };
                let apart = [part.matrix_stride, part.stride * CARRY_BYTES];
                advance_lines::<T, S>(
                    part,
                    (0..whole).step_by(ABREAST),
                    apart,
                    &mut [T::Wide::ZERO; ABREAST],
                );
                advance_lines::<T, S>(part, whole..part.matrices, next, &mut [T::Wide::ZERO; 1]);
            }
            2 => advance_lines::<T, S>(part, all, next, &mut [T::Wide::ZERO; 2]),
            3 => advance_lines::<T, S>(part, all, next, &mut [T::Wide::ZERO; 3]),
            4 => advance_lines::<T, S>(part, all, next, &mut [T::Wide::ZERO; 4]),
            lines => advance_lines::<T, S>(part, all, next, &mut [T::Wide::ZERO; STRIP][..lines]),
        }
    }
}

/// Lines are `apart` elements, and their carries so many bytes, from one to the next. Inlined, so
/// that a few totals stay in registers.
///
/// # Safety
/// As for [`advance`], with a total for each line.
#[inline(always)]
unsafe fn advance_lines<T: Widen, S: Step<T::Wide>>(
    part: &Part,
    matrices: impl Iterator<Item = usize>,
    [apart, carry_bytes]: [usize; 2],
    totals: &mut [T::Wide],
) {
    let &Part { steps, stride, matrix_stride, is_first, is_last, .. } = part;
    for matrix in matrices {
        // SAFETY: every access is to one of the part's elements or carries.
        unsafe {
            let from = part.from.cast::<T>().add(matrix * matrix_stride);
            let to = part.to.cast::<T>().add(matrix * matrix_stride);
            let carries = part.carries.wrapping_add(matrix * stride * CARRY_BYTES);
            let carry = |line: usize| carries.add(line * carry_bytes).cast::<T::Wide>();
            let restarts = S::RESTARTS && T::ROUNDS;
            let whole = |line: usize, total| {
                if restarts && !is_first { S::join(*carry(line), total) } else { total }
            };
            for (line, total) in totals.iter_mut().enumerate() {
                *total = match (*from.add(line * apart)).widen() {
                    first if is_first || restarts => first,
                    first => S::join(*carry(line), first),
                };
                *to.add(line * apart) = T::narrow(whole(line, *total));
            }
            for step in 1..steps {
                for (line, total) in totals.iter_mut().enumerate() {
                    let at = step * stride + line * apart;
                    *total = S::join(*total, (*from.add(at)).widen());
                    *to.add(at) = T::narrow(whole(line, *total));
                }
            }
            if !is_last {
                (0..totals.len()).for_each(|line| *carry(line) = whole(line, totals[line]));
            }
        }
    }
}

/// A lane, and the type in which its totals are kept.
trait Widen: Lane {
    type Wide: Lane;
    /// Whether its sums are inexact, and so gain by restarting.
    const ROUNDS: bool;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! widen {
    ($($type:ty => $wide:ty),+: rounds: $rounds:literal, |$x:ident| $convert:expr) => {$(
        impl Widen for $type {
            type Wide = $wide;
            const ROUNDS: bool = $rounds;
            #[inline(always)]
            fn widen(self) -> $wide { let $x = self; $convert }
            #[inline(always)]
            fn narrow($x: $wide) -> Self { $convert }
        }
    )+};
}

widen!(i32 => i32, u32 => u32, i64 => i64, u64 => u64: rounds: false, |x| x);
widen!(f64 => f64, Complex64 => Complex64: rounds: true, |x| x);
widen!(f32 => f64: rounds: true, |x| x as _);
widen!(Complex32 => Complex64: rounds: true, |x| Complex::new(x.re as _, x.im as _));

trait Step<T> {
    /// Whether each chunk of floats is folded by itself. A chunk's own product could overflow.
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
