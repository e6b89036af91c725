//! Many short rows are transformed a group at a time, each in its own lane of the vectors.

use std::ops::{Range, RangeInclusive};
use std::{ptr, slice};

use num_complex::Complex;
use num_traits::{Float, NumCast};
use tenrec_core::{Array, Result};

use super::butterflies::{Butterflies, Point, radices};
use crate::dot::vector::{Vector, widths};
use crate::scratch::Scratch;
use crate::tile::{self, Tile};

/// Fewer lanes cannot be filled by quick transpositions.
const LEAST_LANES: usize = 8;
/// Fewer make no block to transpose, and a group of more would leave the second-level cache.
const POINTS: RangeInclusive<usize> = 4..=4096;

/// A real signal is transformed as a complex one of half its length.
fn points(x: &Array, out: &Array) -> Option<usize> {
    let length = x.shape()[1].max(out.shape()[1]);
    if x.dtype().is_complex() && out.dtype().is_complex() {
        return Some(length);
    }
    length.is_multiple_of(2).then_some(length / 2)
}

/// How many rows make a group, if the method suits them.
pub fn lanes(x: &Array, out: &Array) -> Option<usize> {
    let [lanes, _] = widths(x.dtype().component());
    let points = points(x, out).filter(|points| POINTS.contains(points))?;
    // With complex signals, only the widest vectors beat the library, and not at powers of two.
    let is_slower = x.dtype() == out.dtype() && (points.is_power_of_two() || lanes < 16);
    let fills = lanes >= LEAST_LANES && 4 * x.shape()[0] >= 3 * lanes;
    (fills && !is_slower && radices(points).is_some()).then_some(lanes)
}

/// Leaves to `alone` the rows whose results are not all finite, since a product with a root's
/// zero makes NaN of an infinity. `roots` are those of unity for the length of the signal.
///
/// # Safety
/// `V` has the [`lanes`], and the processor has its level. The arrays are row-major, and nothing
/// else uses these rows of `out`.
pub unsafe fn run<V: Vector>(
    [x, out]: [&Array; 2],
    inverse: bool,
    roots: &[Complex<V::Number>],
    rows: Range<usize>,
    alone: impl Fn(Range<usize>) -> Result<()>,
) -> Result<()> {
    if const { V::LANES < LEAST_LANES } {
        unreachable!("such vectors do not suit");
    }
    let width = size_of::<V::Number>();
    let points = points(x, out).expect("a length that suits");
    let radices = radices(points).expect("a length that suits");
    let butterflies = Butterflies::new(&radices, roots);
    let [given, kept] = [x, out].map(|array| array.shape()[1] * array.dtype().width() / width);
    let room = [points + 1, (points + 1).max(kept / 2)];
    let mut scratch = Scratch::new((room[0] + room[1]) * size_of::<Point<V>>())?;
    // SAFETY: the scratch is aligned and has that room, and any bits are a vector.
    let both =
        unsafe { slice::from_raw_parts_mut(scratch.address::<Point<V>>(), room[0] + room[1]) };
    let (signal, bins) = both.split_at_mut(room[0]);
    let in_lanes = |points: &mut [Point<V>]| Tile::dense(points.as_mut_ptr().cast(), V::LANES);
    let in_rows = |array: &Array, row: usize, numbers: usize| Tile {
        start: array.address().wrapping_add(row * numbers * width),
        row_stride: 1,
        col_stride: numbers as isize,
    };
    for first in rows.clone().step_by(V::LANES) {
        let count = V::LANES.min(rows.end - first);
        let mut probes = [num_traits::zero(); 16];
        // SAFETY: passed on from the caller, and both halves of the scratch fit a row's numbers.
        unsafe {
            if count < V::LANES {
                signal.as_mut_ptr().write_bytes(0, signal.len());
            }
            let (from, to) = (in_rows(x, first, given), in_rows(out, first, kept));
            tile::copy(width, in_lanes(signal), from, [given, count]);
            match (inverse, out.dtype().is_complex()) {
                (true, true) => signal[1..points].reverse(),
                (true, false) => untangle(signal, roots, true),
                _ => {}
            }
            let group = |rows: Tile| {
                ptr::slice_from_raw_parts(rows.start, rows.col_stride as usize * size_of::<V>())
            };
            let coming = [from.moved([0, V::LANES], width), to].map(group);
            butterflies.run(&signal[..points], &mut bins[..points], coming);
            if !x.dtype().is_complex() {
                bins[points] = bins[0];
                untangle(&mut bins[..=points], roots, false);
            }
            finish(&mut bins[..kept / 2], points, inverse, &mut probes);
            tile::copy(width, to, in_lanes(bins), [kept, count]);
        }
        for row in (first..first + count).filter(|row| probes[row - first].is_nan()) {
            alone(row..row + 1)?;
        }
    }
    Ok(())
}

/// From the spectrum of a real signal's even and odd samples, taken as one complex signal, to half
/// of the signal's own. Or else back, in the reverse order, which a forward transform then inverts.
///
/// # Safety
/// The processor has the level of `V`.
unsafe fn untangle<V: Vector>(bins: &mut [Point<V>], roots: &[Complex<V::Number>], back: bool) {
    let last = bins.len() - 1;
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            move |_| {
                if back {
                    // These mirror themselves, so only a NaN or an infinity counts in their imaginary parts.
                    for own in [0, last] {
                        bins[own].im = bins[own].im.mul(V::zero());
                    }
                }
                let half: V::Number = NumCast::from(0.5).expect("a float");
                for (k, root) in roots[..=last / 2].iter().enumerate() {
                    let [a, b] = if back { [last - k, k] } else { [k, last - k] }.map(|i| bins[i]);
                    let by = V::splat(half);
                    let even = Point { re: a.re.add(b.re).mul(by), im: a.im.sub(b.im).mul(by) };
                    let odd = Point { re: a.im.add(b.im), im: b.re.sub(a.re) }
                        .times(Complex::new(root.re * half, root.im * half));
                    bins[k] = even.add(odd);
                    bins[last - k] = Point { re: even.re.sub(odd.re), im: odd.im.sub(even.im) };
                }
            },
        );
    }
}

/// Scales an inverse, and mirrors the bins that follow those of a real signal's `points`. A lane's
/// probe is NaN unless all its results are finite.
///
/// # Safety
/// The processor has the level of `V`.
unsafe fn finish<V: Vector>(
    bins: &mut [Point<V>],
    points: usize,
    inverse: bool,
    probes: &mut [V::Number; 16],
) {
    let count: V::Number = NumCast::from(points).expect("a float");
    let (made, mirrored) = bins.split_at_mut(bins.len().min(points + 1));
    // SAFETY: passed on from the caller, and no vector has more than sixteen lanes.
    unsafe {
        V::enable(
            #[inline(always)]
            move |_| {
                let (zero, share) = (V::zero(), V::splat(count.recip()));
                let mut seen = [zero; 2];
                for bin in made.iter_mut() {
                    for (x, seen) in [&mut bin.re, &mut bin.im].into_iter().zip(&mut seen) {
                        *seen = seen.add(x.mul(zero));
                        // The sums keep a zero from being negative, which would turn a phase of π to -π.
                        *x = if inverse {
                            // Corrected by its remainder, the product is as good as a quotient.
                            let guess = x.mul_add(share, zero);
                            guess.mul_add(V::splat(-count), *x).mul_add(share, guess)
                        } else {
                            x.add(zero)
                        };
                    }
                }
                for (to, from) in mirrored.iter_mut().rev().zip(&made[1..]) {
                    *to = Point { re: from.re, im: zero.sub(from.im) };
                }
                seen[0].add(seen[1]).store(probes.as_mut_ptr());
            },
        );
    }
}
