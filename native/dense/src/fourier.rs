//! Fourier transforms of any length.

use std::sync::Arc;

use num_complex::Complex;
use num_traits::{Float, Zero};
use pulp::bytemuck::{Pod, cast_slice_mut};
use rustfft::{FftDirection, FftNum};

use crate::Failure;
use crate::plans::{Kind, Plan, Plans};
use crate::scratch::{self, zeros};
use crate::simd::vectorized;

/// Lends working memory. Fresh pages for each call would take longer than a long transform does.
pub trait Room {
    /// So many bytes with any contents, aligned for any number.
    fn bytes(&mut self, count: usize) -> Result<&mut [u8], Failure>;
}

fn borrow<T: Pod>(room: &mut dyn Room, count: usize) -> Result<&mut [T], Failure> {
    Ok(cast_slice_mut(room.bytes(count * size_of::<T>())?))
}

pub trait Fourier: Copy + Send + Sync + 'static {
    type Real;

    /// The roots of unity, clockwise from one.
    fn roots(length: usize) -> Result<Arc<[Self]>, Failure>;

    /// Transforms each row of `length` elements. The inverse is scaled by `1 / length`.
    fn fft(
        rows: &[Self],
        results: &mut [Self],
        length: usize,
        inverse: bool,
        room: &mut dyn Room,
    ) -> Result<(), Failure>;

    /// Gives the first `kept` bins of each row's spectrum: `length / 2 + 1`, or all.
    fn from_real(
        rows: &[Self::Real],
        results: &mut [Self],
        length: usize,
        kept: usize,
        room: &mut dyn Room,
    ) -> Result<(), Failure>;

    /// The inverse of that, from rows of `length / 2 + 1` bins.
    fn to_real(
        rows: &[Self],
        results: &mut [Self::Real],
        length: usize,
        room: &mut dyn Room,
    ) -> Result<(), Failure>;
}

macro_rules! impl_fourier {
    ($real:ty, $plans:ident) => {
        static $plans: Plans<$real> = Plans::new();

        impl Fourier for Complex<$real> {
            type Real = $real;

            fn roots(length: usize) -> Result<Arc<[Self]>, Failure> {
                let Plan::Roots(roots) = $plans.get(Kind::Roots, length)? else { unreachable!() };
                Ok(roots)
            }

            fn fft(
                rows: &[Self],
                results: &mut [Self],
                length: usize,
                inverse: bool,
                room: &mut dyn Room,
            ) -> Result<(), Failure> {
                transform(&$plans, rows, results, length, inverse, room)?;
                if inverse {
                    divide::<$real>(cast_slice_mut(results), length);
                }
                Ok(())
            }

            fn from_real(
                rows: &[$real],
                results: &mut [Self],
                length: usize,
                kept: usize,
                room: &mut dyn Room,
            ) -> Result<(), Failure> {
                from_real(&$plans, rows, results, length, kept, room)
            }

            fn to_real(
                rows: &[Self],
                results: &mut [$real],
                length: usize,
                room: &mut dyn Room,
            ) -> Result<(), Failure> {
                to_real(&$plans, rows, results, length, room)
            }
        }
    };
}

impl_fourier!(f32, SINGLE_PLANS);
impl_fourier!(f64, DOUBLE_PLANS);

fn transform<T: FftNum + Pod>(
    plans: &Plans<T>,
    rows: &[Complex<T>],
    results: &mut [Complex<T>],
    length: usize,
    inverse: bool,
    room: &mut dyn Room,
) -> Result<(), Failure> {
    if rows.is_empty() || length <= 1 {
        results.copy_from_slice(rows);
        return Ok(());
    }
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let Plan::Complex(plan) = plans.get(Kind::Complex(direction), length)? else { unreachable!() };
    plan.process_immutable_with_scratch(
        rows,
        results,
        borrow(room, plan.get_immutable_scratch_len())?,
    );
    Ok(())
}

fn divide<T: FftNum + Float>(values: &mut [T], length: usize) {
    let divisor = T::from_usize(length).expect("a float");
    vectorized(
        #[inline(always)]
        || {
            if length.is_power_of_two() {
                let share = divisor.recip();
                values.iter_mut().for_each(|value| *value = *value * share);
            } else {
                values.iter_mut().for_each(|value| *value = *value / divisor);
            }
        },
    );
}

fn from_real<T: FftNum + Float + Pod>(
    plans: &Plans<T>,
    rows: &[T],
    results: &mut [Complex<T>],
    length: usize,
    kept: usize,
    room: &mut dyn Room,
) -> Result<(), Failure> {
    let Plan::FromReal(plan) = plans.get(Kind::FromReal, length)? else { unreachable!() };
    let halves = length.div_ceil(2);
    for (row, bins) in rows.chunks(length).zip(results.chunks_mut(kept)) {
        let (line, rest) = borrow(room, halves + plan.get_scratch_len())?.split_at_mut(halves);
        let line = &mut cast_slice_mut(line)[..length];
        line.copy_from_slice(row);
        let (half, mirror) = bins.split_at_mut(plan.complex_len());
        plan.process_with_scratch(line, half, rest).expect("the lengths fit");
        // The sum keeps a zero from being negative, which would turn a phase of π to -π.
        let mut is_finite = true;
        for bin in half.iter_mut() {
            *bin = *bin + Complex::zero();
            is_finite &= bin.re.is_finite() & bin.im.is_finite();
        }
        if !is_finite {
            // The half-length method overflows sooner, and makes NaN of infinities.
            let (signal, mut all) =
                (scratch::collected(row.iter().map(Complex::from))?, zeros(length)?);
            transform(plans, &signal, &mut all, length, false, room)?;
            bins.copy_from_slice(&all[..kept]);
            continue;
        }
        for (to, from) in mirror.iter_mut().rev().zip(&half[1..]) {
            *to = Complex::new(from.re, T::zero() - from.im);
        }
    }
    Ok(())
}

fn to_real<T: FftNum + Float + Pod>(
    plans: &Plans<T>,
    rows: &[Complex<T>],
    results: &mut [T],
    length: usize,
    room: &mut dyn Room,
) -> Result<(), Failure> {
    let Plan::ToReal(plan) = plans.get(Kind::ToReal, length)? else { unreachable!() };
    let count = plan.complex_len();
    let (line, rest) = borrow(room, count + plan.get_scratch_len())?.split_at_mut(count);
    for (bins, signal) in rows.chunks(count).zip(results.chunks_mut(length)) {
        line.copy_from_slice(bins);
        // These bins are their own mirror images, so only a NaN or an infinity counts in their imaginary parts.
        for own in [0, if length.is_multiple_of(2) { length / 2 } else { 0 }] {
            line[own] = if line[own].im.is_finite() { line[own].re } else { T::nan() }.into();
        }
        plan.process_with_scratch(line, signal, rest).expect("the lengths fit");
        divide(signal, length);
    }
    Ok(())
}
