//! Stencils whose windows slide from row to row, along their last summed dim. Neighbouring rows of
//! results then have most of their inputs in common, and each of those is loaded once.

use std::cmp::Reverse;
use std::ops::Range;

use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Array, Result};

use super::{OUT, OWN, SHARED, Stencil, span};
use crate::dot::vector::{Vector, by_vector};
use crate::simd::{Level, level};
use crate::walk::{Walk, points};
use crate::workers::Workers;

/// Enough sums to keep the multipliers busy.
const ROWS: usize = 7;
/// Three taps of more inputs than this wait for memory, which serves fewer rows at a time better.
const CACHED_SPAN: usize = 1 << 21;
const NANOS_PER_PRODUCT: f64 = 0.03;
const NANOS_PER_BAND: f64 = 20.0;

pub struct Sliding<'s, 'a> {
    stencil: &'s Stencil<'a>,
    rows: Dim,
    /// In the order of the results: the outer dims, and at `down` the whole bands of rows.
    bands: Dims,
    down: usize,
    kernel: Kernel<'s, 'a>,
}

type Kernel<'s, 'a> = unsafe fn(&Sliding<'s, 'a>, Range<usize>);

/// By how many `taps` the `windows` slide from one of the `rows` to the next, if that is worth using.
pub fn step(windows: &Array, rows: &Dim, taps: &Dim) -> Option<isize> {
    let slides = |step: &isize| rows.strides[..OUT] == [step * taps.strides[OWN], 0];
    let has_work = || matches!(taps.size, 5 | 7) || taps.size == 3 && span(windows) <= CACHED_SPAN;
    // With narrower vectors, channels lose more by the order of terms than planes gain.
    let suits = level() == Level::Avx512 && rows.size >= ROWS;
    [1, 2].into_iter().find(slides).filter(|_| suits && has_work())
}

impl<'s, 'a> Sliding<'s, 'a> {
    pub fn find(stencil: &'s Stencil<'a>) -> Option<Self> {
        let (taps, (_, outer)) = (stencil.summed.last()?, stencil.bands.split_last()?);
        let mut bands: Dims = outer.iter().chain([&stencil.rows]).cloned().collect();
        bands.sort_by_key(|dim| Reverse(dim.strides[OUT]));
        let kernel_along = |rows: &Dim| match (
            step(stencil.arrays[OWN], rows, taps)?,
            &stencil.cols.strides[..],
        ) {
            (1, [1, 1, 1]) => Some(Self::kernel::<1, false>(taps.size)),
            (2, [1, 1, 1]) => Some(Self::kernel::<2, false>(taps.size)),
            (1, [1, 0, 1]) => Some(Self::kernel::<1, true>(taps.size)),
            (2, [2, 0, 1]) => Some(Self::kernel::<2, true>(taps.size)),
            _ => None,
        };
        let (down, kernel) = (0..bands.len()).find_map(|i| Some((i, kernel_along(&bands[i])?)))?;
        let rows = bands[down].clone();
        bands[down].size /= ROWS;
        bands[down].strides.iter_mut().for_each(|stride| *stride *= ROWS as isize);
        Some(Self { stencil, rows, bands, down, kernel })
    }

    fn kernel<const STEP: usize, const PLANAR: bool>(taps: usize) -> Kernel<'s, 'a> {
        by_vector!(V of f32 => match taps {
            _ if const { V::LANES < 16 } => unreachable!("nothing slides with these"),
            3 => Self::add::<V, 3, STEP, PLANAR>,
            5 => Self::add::<V, 5, STEP, PLANAR>,
            _ => Self::add::<V, 7, STEP, PLANAR>,
        })
    }

    /// # Safety
    /// As for [`Stencil::run`].
    pub unsafe fn run(&self, workers: &Workers) -> Result<()> {
        let products = (ROWS * self.stencil.cols.size * self.stencil.terms.len()) as f64;
        let count = points(&self.bands);
        let nanos = count as f64 * (NANOS_PER_BAND + products * NANOS_PER_PRODUCT);
        workers.ranges(count, nanos, |bands| {
            // SAFETY: the kernel was chosen for these strides, and bands have different results.
            unsafe { (self.kernel)(self, bands) };
            Ok(())
        })
    }

    /// Windows are `STEP` taps apart. If `PLANAR`, so are those of the columns, which all have the same
    /// weights. Otherwise the columns are channels.
    ///
    /// # Safety
    /// The processor has the level of `V`, the stencil is such, and nothing else uses the bands' results.
    unsafe fn add<
        V: Vector<Number = f32>,
        const TAPS: usize,
        const STEP: usize,
        const PLANAR: bool,
    >(
        &self,
        bands: Range<usize>,
    ) {
        let (Self { stencil, rows, down, .. }, cols) = (self, &self.stencil.cols);
        let mut walk = Walk::new(&self.bands, stencil.arrays.len(), bands.start);
        let starts = stencil.arrays.map(|array| array.address().cast::<f32>());
        let [by_row, by_col] = [rows, cols].map(|dim| [OWN, SHARED, OUT].map(|i| dim.strides[i]));
        let (last, left_over) = (self.bands[*down].size - 1, rows.size % ROWS);
        // SAFETY: passed on from the caller.
        unsafe {
            V::enable(
                #[inline(always)]
                |_| {
                    for _ in bands {
                        // The last whole band also takes one that ends with the last row.
                        let repeats = usize::from(walk.index[*down] == last && left_over > 0);
                        for row in (0..=repeats).map(|i| i * left_over) {
                            for col in (0..cols.size).step_by(V::LANES) {
                                let corner = |i: usize| {
                                    let within =
                                        row as isize * by_row[i] + col as isize * by_col[i];
                                    starts[i].offset(walk.offsets[i] + within)
                                };
                                let (corners, lanes) =
                                    ([corner(OWN), corner(SHARED)], V::LANES.min(cols.size - col));
                                let step = by_row[OWN] / STEP as isize;
                                let sums = sums::<V, TAPS, STEP, PLANAR>(
                                    &stencil.terms,
                                    corners,
                                    step,
                                    lanes,
                                );
                                for (row, sum) in (0..).zip(sums) {
                                    sum.store_first(corner(OUT).offset(row * by_row[OUT]), lanes);
                                }
                            }
                        }
                        walk.advance();
                    }
                },
            );
        }
    }
}

/// So many `lanes` of a band's results. Its lines of inputs are `step` elements apart.
///
/// # Safety
/// As for [`Sliding::add`], and the terms of the band's first result start at the `corners`.
#[inline(always)]
unsafe fn sums<
    V: Vector<Number = f32>,
    const TAPS: usize,
    const STEP: usize,
    const PLANAR: bool,
>(
    terms: &[[isize; 2]],
    corners: [*mut f32; 2],
    step: isize,
    lanes: usize,
) -> [V; ROWS] {
    // SAFETY: these are terms of the band's own results.
    unsafe {
        // As in a plain sum, negative zeros alone give a negative zero.
        let mut sums = [V::splat(-0.0); ROWS];
        for taps in terms.as_chunks::<TAPS>().0 {
            let mut weights = [V::zero(); TAPS];
            for (weight, tap) in weights.iter_mut().zip(taps) {
                let at = corners[SHARED].offset(tap[SHARED]);
                *weight = if PLANAR { V::splat(*at) } else { V::load_first(at, lanes) };
            }
            // The compiler would not unroll a loop this long, and the sums would leave the registers.
            macro_rules! add_lines {
                ($($line:literal)+) => {$(
                    if const { $line < (ROWS - 1) * STEP + TAPS } {
                        let at = corners[OWN].offset(taps[0][OWN]).offset($line * step);
                        let input = if PLANAR && STEP == 2 {
                            V::load_every_other(at, lanes)
                        } else {
                            V::load_first(at, lanes)
                        };
                        for (row, sum) in sums.iter_mut().enumerate() {
                            if let Some(&weight) = weights.get(usize::wrapping_sub($line, row * STEP)) {
                                *sum = input.mul_add(weight, *sum);
                            }
                        }
                    }
                )+};
            }
            add_lines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
        }
        sums
    }
}
