//! A sum for each pair of a row of one operand and a row of the other: distances between two sets of
//! points, or a product of integers. A block of results stays in registers until its terms are added.

mod blocks;

use blocks::{Kernel, ROWS, Task, kernel};
use tenrec_core::expr::Expr;
use tenrec_core::layout::{Dim, Dims};
use tenrec_core::{Array, DType, Result};

use crate::element::by_narrow;
use crate::scratch::Scratch;
use crate::simd::{Level, level, vectorized};
use crate::tile::{self, Extent, Tile};
use crate::walk::{Walk, points, summed_and_kept};
use crate::workers::Workers;

/// A task copies so many bytes of one operand, and passes so many rows of the other over them.
const COPY_BYTES: usize = 16 << 10;
const TASK_ROWS: usize = 128;
/// Sums are added in sections of so many terms, which keeps them accurate.
const SECTION: usize = 128;
/// Bounds the error of adding the sections, and the time to notice a cancellation.
const MOST_TERMS: usize = 128 * SECTION;
const FEWEST_RESULTS: usize = 256;
const NANOS_PER_BYTE: f64 = 0.008;

/// The position of the output in the strides of every dim here.
const OUT: usize = 2;

pub struct AllPairs<'a> {
    arrays: [&'a Array; 3],
    outer: Dims,
    /// Only the operand at `down` varies along the rows, and only the other along the columns.
    down: usize,
    rows: Dim,
    cols: Dim,
    terms: Dim,
    kernel: Kernel,
}

/// Some positions along a dim.
#[derive(Clone, Copy)]
struct Part<'a> {
    first: usize,
    size: usize,
    strides: &'a [isize],
}

impl<'a> Part<'a> {
    fn of(dim: &'a Dim, index: usize, length: usize) -> Self {
        let first = index * length;
        Self { first, size: length.min(dim.size - first), strides: &dim.strides }
    }
}

impl<'a> AllPairs<'a> {
    /// For the sum of `expr` over `shape` into `out`.
    pub fn find(expr: &Expr, shape: &[usize], args: &'a [Array], out: &'a Array) -> Option<Self> {
        let [a, b] = args else { return None };
        let widens = |dtype| matches!(dtype, DType::U8 | DType::S8 | DType::U16 | DType::S16);
        let fits = |dtype: DType| out.dtype() == if widens(dtype) { dtype.lane() } else { dtype };
        if out.size() < FEWEST_RESULTS || !expr.terms.iter().all(|term| fits(term.dtype)) {
            return None;
        }
        let (kernel, arrays) = (kernel(expr, out.dtype())?, [a, b, out]);
        let [mut summed, mut outer] = summed_and_kept(shape, arrays);
        let terms = summed.pop().filter(|dim| summed.is_empty() && dim.size <= MOST_TERMS)?;
        let mut cols = outer.pop()?;
        let mut down = cols.strides.iter().position(|&stride| stride == 0)?;
        let mut rows = outer.remove(outer.iter().rposition(|dim| dim.strides[1 - down] == 0)?);
        let block = block_bytes(level()) / out.dtype().width();
        if 2 * cols.size < block {
            (down, rows, cols) = (1 - down, cols, rows);
        }
        // A few long sums are too little for threads to share this way.
        let suits = 2 * cols.size >= block
            && rows.size >= ROWS - 1
            && rows.size * cols.size >= FEWEST_RESULTS
            && terms.size / 4 <= out.size();
        suits.then_some(Self { arrays, outer, down, rows, cols, terms, kernel })
    }

    /// # Safety
    /// Nothing else uses the output.
    pub unsafe fn run(&self, workers: &Workers) -> Result<()> {
        let Self { rows, cols, terms, outer, .. } = self;
        let (width, depth) = (self.arrays[OUT].dtype().width(), terms.size.min(SECTION));
        let block = block_bytes(level()) / width;
        let widest = (COPY_BYTES / width / depth).min(cols.size).next_multiple_of(block);
        let (bands, strips) = (rows.size.div_ceil(TASK_ROWS), cols.size.div_ceil(widest));
        let nanos = self.arrays[OUT].bytes() as f64 * (terms.size + 8) as f64 * NANOS_PER_BYTE;
        workers.ranges(points(outer) * bands * strips, nanos, |tasks| {
            let mut scratch = Scratch::new(depth * (widest + TASK_ROWS) * width)?;
            let right = Tile::dense(scratch.address(), widest);
            let left = Tile::dense(right.moved([depth, 0], width).start, depth);
            for task in tasks {
                let offsets = Walk::new(outer, self.arrays.len(), task / strips / bands).offsets;
                let rows = Part::of(rows, task / strips % bands, TASK_ROWS);
                let cols = Part::of(cols, task % strips, widest);
                for section in 0..terms.size.div_ceil(SECTION) {
                    let parts = [rows, Part::of(terms, section, SECTION), cols];
                    // SAFETY: tasks have different results, and the scratch fits both copies.
                    unsafe { self.add_section(&offsets, parts, [left, right]) };
                }
            }
            Ok(())
        })
    }

    /// # Safety
    /// The offsets are those of a point of the outer dims, and nothing else uses these results.
    /// Each `room` holds its operand's part.
    unsafe fn add_section(&self, offsets: &[isize], parts: [Part; 3], room: [Tile; 2]) {
        let ([rows, terms, cols], sizes) = (parts, parts.map(|part| part.size));
        let tile = |i: usize, down: Part, across: Part| {
            let width = self.arrays[i].dtype().width();
            let start = self.arrays[i].address().wrapping_offset(offsets[i] * width as isize);
            let whole = Tile { start, row_stride: down.strides[i], col_stride: across.strides[i] };
            whole.moved([down.first, across.first], width)
        };
        let [left_type, right_type] = [self.down, 1 - self.down].map(|i| self.arrays[i].dtype());
        let (mut left, out) = (tile(self.down, rows, terms), tile(OUT, rows, cols));
        // SAFETY: passed on from the caller, and the tiles lie inside their arrays.
        unsafe {
            if left_type != left_type.lane() {
                copy(left_type, room[0], left, [rows.size, terms.size]);
                left = room[0];
            }
            copy(right_type, room[1], tile(1 - self.down, terms, cols), [terms.size, cols.size]);
            (self.kernel)(&Task { left, right: room[1], out, sizes, adds: terms.first > 0 });
        }
    }
}

/// Copies elements to dense rows of their lane.
///
/// # Safety
/// As for [`tile::copy`].
unsafe fn copy(dtype: DType, to: Tile, from: Tile, [rows, cols]: Extent) {
    // SAFETY: passed on from the caller.
    unsafe {
        if dtype == dtype.lane() {
            return tile::copy(dtype.width(), to, from, [rows, cols]);
        }
        by_narrow!(dtype, T => vectorized(#[inline(always)] |_| for row in 0..rows {
            let (to, start) = (std::slice::from_raw_parts_mut(to.at::<i32>(row, 0), cols), from.at::<T>(row, 0));
            for (col, to) in (0..).zip(to) {
                *to = (*start.offset(col * from.col_stride)).into();
            }
        }));
    }
}

fn block_bytes(level: Level) -> usize {
    2 * level.lanes() * size_of::<f32>()
}
