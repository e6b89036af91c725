//! Short sums of products whose results lie side by side, as in a depthwise convolution or a batch
//! of tiny matrices. A few rows of results stay in registers until all their terms are added.

mod sliding;

use std::cmp::Reverse;
use std::ops::Range;

use sliding::Sliding;
use tenrec_core::expr::Expr;
use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Array, Axes, DType, Result};

use crate::simd::{Level, level, vectorized};
use crate::walk::{Walk, points, summed_and_kept, view_along};
use crate::workers::Workers;

/// Longer sums are added in a cascade, for accuracy.
const MOST_TERMS: usize = 256;
const ROWS: usize = 4;
/// Bounds the time to notice a cancellation.
const MOST_COLS: usize = 4096;
const NANOS_PER_PRODUCT: f64 = 0.06;
const NANOS_PER_BAND: f64 = 20.0;

/// Positions in the strides of every [`Dim`] here. All rows of a band share the second operand.
const OWN: usize = 0;
const SHARED: usize = 1;
const OUT: usize = 2;
/// Stands for a column stride that is not known when compiling.
const ANY: isize = isize::MIN;

pub struct Stencil<'a> {
    arrays: [&'a Array; 3],
    /// The outer dims, and last the bands of rows.
    bands: Dims,
    rows: Dim,
    cols: Dim,
    summed: Dims,
    terms: Vec<[isize; 2]>,
    kernel: unsafe fn(&Self, Range<usize>),
}

impl<'a> Stencil<'a> {
    /// For the sum of `expr` over `shape` into `out`.
    pub fn find(expr: &Expr, shape: &[usize], args: &'a [Array], out: &'a Array) -> Option<Self> {
        let [a, b] = args else { return None };
        let suits =
            expr.is_product() && [a, b, out].iter().all(|array| array.dtype() == DType::F32);
        [[a, b, out], [b, a, out]]
            .into_iter()
            .filter(|_| suits)
            .find_map(|arrays| Self::with(shape, arrays))
    }

    /// For the sum of the products of two arrays of f32, over the axes that the third is constant along.
    pub fn with(shape: &[usize], arrays: [&'a Array; 3]) -> Option<Self> {
        let [mut summed, mut bands] = summed_and_kept(shape, arrays);
        let mut cols =
            bands.pop().filter(|cols| cols.size <= MOST_COLS && points(&summed) <= MOST_TERMS)?;
        // Windows are taken in any layout, so that a convolution rounds alike in all of them.
        let has_windows = overlaps(arrays[OWN]);
        // So all that could slide down their rows in some layout are summed in the order that takes.
        let slides =
            |taps| bands.iter().any(|rows| sliding::step(arrays[OWN], rows, taps).is_some());
        if summed.len() == 2 && slides(&summed[0]) {
            summed.swap(0, 1);
        }
        let rows = match bands.iter().rposition(|dim| dim.strides[SHARED] == 0) {
            Some(position) => bands.remove(position),
            None if has_windows && cols.strides[SHARED] == 0 && cols.size >= 2 * ROWS => {
                // The parts of one row serve as rows. They overlap if it does not divide evenly.
                let part = cols.size / ROWS;
                cols.size -= (ROWS - 1) * part;
                Dim {
                    size: ROWS,
                    strides: cols.strides.iter().map(|stride| stride * part as isize).collect(),
                }
            }
            None if has_windows => Dim::unit(arrays.len()),
            None => return None,
        };
        let kernel = match cols.strides[..] {
            [1, 1, 1] => Self::kernel::<1, 1>(cols.size),
            [1, 0, 1] => Self::kernel::<1, 0>(cols.size),
            [2, 0, 1] => Self::kernel::<2, 0>(cols.size),
            [0, 1, 1] => Self::kernel::<0, 1>(cols.size),
            [_, _, 1] if has_windows => Self::kernel::<ANY, ANY>(cols.size.min(4)),
            _ => return None,
        };
        let strides = rows.strides.iter().map(|stride| stride * ROWS as isize).collect();
        bands.push(Dim { size: rows.size.div_ceil(ROWS), strides });
        Some(Self { arrays, bands, rows, cols, terms: terms(&summed), summed, kernel })
    }

    fn kernel<const OWN_STEP: isize, const SHARED_STEP: isize>(
        cols: usize,
    ) -> unsafe fn(&Self, Range<usize>) {
        match cols {
            // Four of the widest vectors are too few sums to keep the multipliers busy.
            _ if level() == Level::Avx512
                && cols >= 32
                && 3 * cols.next_multiple_of(32) <= 4 * cols.next_multiple_of(16) =>
            {
                Self::add::<32, OWN_STEP, SHARED_STEP>
            }
            16.. => Self::add::<16, OWN_STEP, SHARED_STEP>,
            8.. => Self::add::<8, OWN_STEP, SHARED_STEP>,
            4.. => Self::add::<4, OWN_STEP, SHARED_STEP>,
            _ => Self::add::<2, OWN_STEP, SHARED_STEP>,
        }
    }

    /// # Safety
    /// Nothing else uses the output.
    pub unsafe fn run(&self, workers: &Workers) -> Result<()> {
        if let Some(weights) = self.scattered_weights() {
            let weights = workers.cx.dense(&weights)?;
            let (mut cols, mut summed, mut stride) = (self.cols.clone(), self.summed.clone(), 1);
            for dim in summed.iter_mut().chain([&mut cols]).rev() {
                (dim.strides[SHARED], stride) = (stride, stride * dim.size as isize);
            }
            let stencil = Stencil {
                arrays: [self.arrays[OWN], &weights, self.arrays[OUT]],
                bands: self.bands.clone(),
                rows: self.rows.clone(),
                terms: terms(&summed),
                kernel: Stencil::kernel::<1, 1>(cols.size),
                cols,
                summed,
            };
            // SAFETY: passed on from the caller; the terms are those of the copy.
            return unsafe { stencil.run(workers) };
        }
        if let Some(sliding) = Sliding::find(self) {
            // SAFETY: passed on from the caller.
            return unsafe { sliding.run(workers) };
        }
        let products = (ROWS * self.cols.size * self.terms.len()) as f64;
        let count = points(&self.bands);
        workers.ranges(
            count,
            count as f64 * (NANOS_PER_BAND + products * NANOS_PER_PRODUCT),
            |bands| {
                // SAFETY: the kernel was chosen for these strides, and bands have different results.
                unsafe { (self.kernel)(self, bands) };
                Ok(())
            },
        )
    }

    /// The shared operand by terms and columns, if all bands read the same and only its columns have gaps.
    fn scattered_weights(&self) -> Option<Array> {
        let suits = self.cols.strides[OWN] == 1
            && !matches!(self.cols.strides[SHARED], 0 | 1)
            && self.bands.iter().all(|dim| dim.strides[SHARED] == 0);
        let dims = self.summed.iter().chain([&self.cols]);
        // SAFETY: these are the elements that one band reads.
        suits.then(|| unsafe { view_along(self.arrays[SHARED], SHARED, dims) })
    }

    /// # Safety
    /// The operands have these column strides, a row has `N` results, and nothing else uses the bands'.
    unsafe fn add<const N: usize, const OWN_STEP: isize, const SHARED_STEP: isize>(
        &self,
        bands: Range<usize>,
    ) {
        let Self { rows, terms, .. } = self;
        let (mut walk, cols) =
            (Walk::new(&self.bands, self.arrays.len(), bands.start), self.cols.size);
        let steps = [self.cols.strides[OWN], self.cols.strides[SHARED]];
        vectorized(
            #[inline(always)]
            |level| {
                for _ in bands {
                    let start = |i: usize| {
                        self.arrays[i].address().cast::<f32>().wrapping_offset(walk.offsets[i])
                    };
                    // Rows past the last repeat it, and the last columns reach back over earlier ones.
                    let last = rows.size - 1 - walk.index[self.bands.len() - 1] * ROWS;
                    let row = |i: usize, row: usize| {
                        start(i).wrapping_offset(row.min(last) as isize * rows.strides[i])
                    };
                    let (own, shared) =
                        ([row(OWN, 0), row(OWN, 1), row(OWN, 2), row(OWN, 3)], start(SHARED));
                    let outs = [row(OUT, 0), row(OUT, 1), row(OUT, 2), row(OUT, 3)];
                    for col in (0..cols).step_by(N).map(|col| col.min(cols - N)) {
                        // As in a plain sum, negative zeros alone give a negative zero.
                        let mut sums = [[-0.0; N]; ROWS];
                        // SAFETY: these are terms of the band's own results.
                        unsafe {
                            for &[own_offset, shared_offset] in terms {
                                let shared = load::<N, SHARED_STEP>(
                                    shared.offset(shared_offset),
                                    col,
                                    steps[1],
                                );
                                for (sums, own) in sums.iter_mut().zip(own) {
                                    let own =
                                        load::<N, OWN_STEP>(own.offset(own_offset), col, steps[0]);
                                    for i in 0..N {
                                        sums[i] = level.mul_add(own[i], shared[i], sums[i]);
                                    }
                                }
                            }
                            for (out, sums) in outs.into_iter().zip(sums) {
                                *out.add(col).cast() = sums;
                            }
                        }
                    }
                    walk.advance();
                }
            },
        );
    }
}

/// Each term's offset in the two operands.
fn terms(summed: &[Dim]) -> Vec<[isize; 2]> {
    let mut walk = Walk::new(summed, OUT + 1, 0);
    let term = |_| {
        let offsets = [walk.offsets[OWN], walk.offsets[SHARED]];
        walk.advance();
        offsets
    };
    (0..points(summed)).map(term).collect()
}

/// The summed axes to leave for later, if the nearer ones make a stencil of windows and all of them
/// do not, as in the gradient of a depthwise kernel.
pub fn far_axes(expr: &Expr, shape: &[usize], args: &[Array], out: &Array) -> Option<Axes> {
    let [windows, other] = args else { return None };
    let stride = |array: &Array, axis: usize| array.layout().stride_in(shape.len(), axis);
    let cols = (0..shape.len()).find(|&axis| stride(out, axis) == 1)?;
    let is_dense = |array| stride(array, cols) == 1 && array.dtype() == DType::F32;
    if !(expr.is_product() && is_dense(windows) && is_dense(other) && overlaps(windows)) {
        return None;
    }
    let mut far: Axes = (0..shape.len()).filter(|&axis| stride(out, axis) == 0).collect();
    far.sort_by_key(|&axis| Reverse(stride(windows, axis).abs()));
    let mut terms = 1;
    while far.last().is_some_and(|&axis| shape[axis] <= MOST_TERMS / terms) {
        terms *= shape[far.pop()?];
    }
    // The first sums take at most four times the memory that the windows lie in.
    let sums = shape.iter().product::<usize>() / terms;
    (!far.is_empty() && sums <= 4 * span(windows)).then_some(far)
}

/// Whether it shows more elements than it spans, as windows do.
pub fn overlaps(array: &Array) -> bool {
    array.layout().without_broadcast().size() > span(array)
}

/// The number of elements from its first in memory to its last.
pub fn span(array: &Array) -> usize {
    1 + array
        .layout()
        .axes()
        .map(|(size, stride)| (size - 1) * stride.unsigned_abs())
        .sum::<usize>()
}

/// # Safety
/// The row has `N` elements from column `first` on.
#[inline(always)]
pub unsafe fn load<const N: usize, const STEP: isize>(
    row: *const f32,
    first: usize,
    step: isize,
) -> [f32; N] {
    let (mut values, step) = ([0.0; N], if STEP == ANY { step } else { STEP });
    for (i, value) in values.iter_mut().enumerate() {
        // SAFETY: passed on from the caller.
        *value = unsafe { *row.offset(first as isize * step).offset(i as isize * step) };
    }
    values
}
