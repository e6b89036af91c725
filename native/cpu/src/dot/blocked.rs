//! The general f32 product: a packed block of B stays in the second-level cache while strips of A
//! pass over it.

use std::ops::Range;

use tenrec_core::{Array, DType, Result};

use super::epilogue::Epilogue;
use super::pack::{GROUP, pack};
use super::panel::{self, MOST_ROWS, Panels, Sums};
use super::product::{A, B, Product, parts, step, tabulate};
use super::vector::{Vector, by_vector};
use crate::scratch::Scratch;
use crate::workers::Workers;

/// The most steps of the sum in one block.
const DEPTH: usize = 384;
const MOST_COLS: usize = 512;
/// Rows of A whose offsets are worked out, or that are packed, together.
const BAND: usize = 48;
/// Packing B costs too much for fewer rows than this, and a task takes too long with more than that.
const TASK_ROWS: Range<usize> = 192..1024;

pub fn is_one_pass(product: &Product) -> bool {
    product.k <= DEPTH
}

/// Adds the steps in `depth` to these columns of `out`, or starts them if they are the first.
///
/// # Safety
/// `out` is a row-major array of the product's shape that nothing else uses.
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    cols: Range<usize>,
    depth: Range<usize>,
    epilogue: Option<&Epilogue>,
    out: &Array,
) -> Result<()> {
    let (lanes, vectors) = by_vector!(V => (V::LANES, V::WIDEST));
    let width = lanes * vectors;
    let nanos = product.nanos(depth.len(), cols.len());
    let deepest = parts(depth.clone(), DEPTH, GROUP).next().map_or(1, |part| part.len());
    // Processors with the widest vectors have at least twice the cache.
    let block_elements = if lanes == 16 { 128 << 10 } else { 64 << 10 };
    let (panels, most_panels) =
        (cols.len().div_ceil(width), (block_elements / deepest).min(MOST_COLS) / width);
    let [down, across] = split(product, panels, most_panels, workers.threads_for(nanos));
    let widest = panels.div_ceil(across) * width;
    workers.ranges(product.count() * down * across, nanos, |tasks| {
        let floats = deepest * (widest + BAND) + MOST_ROWS * widest;
        let mut scratch = Scratch::new(floats * size_of::<f32>())?;
        let packed_b = scratch.address::<f32>();
        let packed_a = packed_b.wrapping_add(deepest * widest);
        let strip = packed_a.wrapping_add(deepest * BAND);
        for task in tasks {
            let (matrix, i, j) = (task / (down * across), task / across % down, task % across);
            let edge = |j: usize| cols.end.min(cols.start + panels * j / across * width);
            let task = Task {
                product,
                matrix,
                rows: product.m * i / down..product.m * (i + 1) / down,
                cols: edge(j)..edge(j + 1),
                out: Sums { start: out.address().cast(), stride: product.n }
                    .at(matrix * product.m, 0),
                packed_a,
                packed_b,
                strip,
            };
            for depth in parts(depth.clone(), DEPTH, GROUP) {
                let epilogue = epilogue.filter(|_| depth.end == product.k);
                // SAFETY: tasks cover different results, and the scratch fits the largest block.
                by_vector!(V => unsafe { task.add::<V>(depth, epilogue) })?;
            }
        }
        Ok(())
    })
}

/// Into how many blocks of rows and of columns to cut each result.
fn split(product: &Product, panels: usize, most_panels: usize, threads: usize) -> [usize; 2] {
    let (mut down, mut across) = (product.m.div_ceil(TASK_ROWS.end), panels.div_ceil(most_panels));
    loop {
        let tasks = product.count() * down * across;
        if threads == 1 || tasks.is_multiple_of(threads) || tasks >= 8 * threads {
            return [down, across];
        } else if product.m / (down + 1) >= TASK_ROWS.start {
            down += 1;
        } else if panels / (across + 1) >= 2 {
            across += 1;
        } else if product.m / (down + 1) >= 2 * MOST_ROWS {
            down += 1;
        } else {
            return [down, across];
        }
    }
}

struct Task<'a> {
    product: &'a Product,
    matrix: usize,
    rows: Range<usize>,
    cols: Range<usize>,
    out: Sums,
    packed_a: *mut f32,
    packed_b: *mut f32,
    /// Finished sums wait here for the epilogue.
    strip: *mut f32,
}

impl Task<'_> {
    /// # Safety
    /// The processor has the level of `V`, and the task's pointers are valid for it alone.
    unsafe fn add<V: Vector>(
        &self,
        depth: Range<usize>,
        epilogue: Option<&Epilogue>,
    ) -> Result<()> {
        let (product, width) = (self.product, V::LANES * V::WIDEST);
        let (a, b) = product.matrices(self.matrix);
        let (mut steps, mut offsets) = ([0; DEPTH], [0; MOST_COLS]);
        let steps = &mut steps[..depth.len()];
        tabulate(&product.depth, B, depth.start, steps);
        tabulate(&product.cols, B, self.cols.start, &mut offsets[..self.cols.len()]);
        // SAFETY: the tables hold offsets of elements of B.
        unsafe { pack(self.packed_b, width, b, steps, &offsets[..self.cols.len()]) };

        tabulate(&product.depth, A, depth.start, steps);
        let far_steps = step(&product.depth, A).abs() >= 16 && step(&product.rows, A) == 1;
        let packs_a = a.dtype != DType::F32 || far_steps && self.cols.len() > 2 * width;
        let packed_steps: &[isize; DEPTH] = &const { multiples_of_group() };
        // SAFETY: the epilogue was made for this product, and gets no more than one strip at a time.
        let mut finisher = epilogue
            .map(|e| unsafe { e.start(self.matrix, [MOST_ROWS, self.cols.len()]) })
            .transpose()?;
        for band in parts(self.rows.clone(), BAND, MOST_ROWS) {
            let offsets = &mut offsets[..band.len()];
            tabulate(&product.rows, A, band.start, offsets);
            if packs_a {
                // SAFETY: the tables hold offsets of elements of A.
                unsafe { pack(self.packed_a, GROUP, a, steps, offsets) };
            }
            let row_of_a = |i: usize| match packs_a {
                true => self
                    .packed_a
                    .wrapping_add(i / GROUP * GROUP * depth.len() + i % GROUP)
                    .cast_const(),
                false => a.start::<f32>().wrapping_offset(offsets[i]),
            };
            for strip in parts(0..band.len(), MOST_ROWS, 1) {
                let sums = self.out.at(band.start + strip.start, self.cols.start);
                let waiting = Sums { start: self.strip, stride: self.cols.len() };
                let panels = Panels {
                    a: std::array::from_fn(|i| row_of_a((strip.start + i).min(strip.end - 1))),
                    depth: if packs_a { &packed_steps[..depth.len()] } else { steps },
                    b: self.packed_b.cast(),
                    b_step: width as isize,
                    b_panel: (width * depth.len()) as isize,
                    b_ahead: 8 * width as isize,
                    count: self.cols.len() / width,
                    from: (depth.start > 0).then_some(sums),
                    to: if finisher.is_some() { waiting } else { sums },
                };
                // SAFETY: the strip's rows of A, the packed block and the task's results are valid.
                unsafe {
                    panel::widest::<V, f32>(strip.len())(&panels);
                    last_panel::<V>(panels, strip.len(), self.cols.len() % width);
                    if let Some(finisher) = &mut finisher {
                        let corner = [band.start + strip.start, self.cols.start];
                        finisher.run(waiting, corner, [strip.len(), self.cols.len()])?;
                    }
                }
            }
        }
        Ok(())
    }
}

const fn multiples_of_group() -> [isize; DEPTH] {
    let (mut multiples, mut i) = ([0; DEPTH], 0);
    while i < DEPTH {
        multiples[i] = (i * GROUP) as isize;
        i += 1;
    }
    multiples
}

/// The `cols` columns after the whole panels.
///
/// # Safety
/// As for a [`panel::Kernel`].
unsafe fn last_panel<V: Vector>(whole: Panels, rows: usize, cols: usize) {
    if cols == 0 {
        return;
    }
    let first = whole.count * V::LANES * V::WIDEST;
    let (from, to) = (whole.from.map(|sums| sums.at(0, first)), whole.to.at(0, first));
    let b = whole.b.wrapping_offset(whole.count as isize * whole.b_panel * 4);
    let kernel = panel::of_width::<V>(rows, cols.div_ceil(V::LANES));
    // SAFETY: the packed panel is padded, and sums that would overhang go to a spare tile.
    unsafe {
        if cols.is_multiple_of(V::LANES) {
            return kernel(&Panels { b, count: 1, from, to, ..whole });
        }
        let mut spare = [[V::splat(0.0); 4]; MOST_ROWS];
        let spare = Sums { start: spare.as_mut_ptr().cast(), stride: 4 * V::LANES };
        kernel(&Panels { b, count: 1, from: None, to: spare, ..whole });
        for row in 0..rows {
            for col in 0..cols {
                *to.at(row, col).start =
                    *spare.at(row, col).start + from.map_or(0.0, |from| *from.at(row, col).start);
            }
        }
    }
}
