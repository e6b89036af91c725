//! The general f32 product: a packed block of B stays in the second-level cache while strips of A
//! pass over it.

use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use tenrec_core::{Array, DType, Result};

use super::epilogue::Epilogue;
use super::pack::{Block, GROUP, pack};
use super::panel::{self, MOST_ROWS, Panels, Sums};
use super::product::{A, B, Product, parts, period, step, tabulate};
use super::vector::{Vector, by_vector};
use crate::scratch::Scratch;
use crate::workers::Workers;

/// The most steps of the sum in any block.
const DEEPEST: usize = 1152;
const MOST_COLS: usize = 512;
/// Rows of A whose offsets are worked out, or that are packed, together.
const BAND: usize = 48;
/// Packing B costs too much for fewer rows than this, and a task takes too long with more than that.
const TASK_ROWS: Range<usize> = 192..1024;

pub fn is_one_pass(product: &Product) -> bool {
    product.k <= block_depth(product)
}

/// Narrow blocks can be deeper and still fit the cache.
fn block_depth(product: &Product) -> usize {
    DEEPEST / product.n.div_ceil(64).min(3)
}

fn blocks(product: &Product, depth: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let unit = GROUP * period(&product.depth, B);
    let most = block_depth(product);
    parts(depth, if is_one_pass(product) { most } else { most / unit * unit }, unit)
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
    let deepest = blocks(product, depth.clone()).map(|block| block.len()).max().unwrap_or(1);
    // Processors with the widest vectors have at least twice the cache.
    let block_elements = DEEPEST * if lanes == 16 { 128 } else { 64 };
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
        let mut tables = Tables::new(deepest, widest)?;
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
            for depth in blocks(product, depth.clone()) {
                let epilogue = epilogue.filter(|_| depth.end == product.k);
                // SAFETY: tasks cover different results, and the scratch fits the largest block.
                by_vector!(V => unsafe { task.add::<V>(&mut tables, depth, epilogue) })?;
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
        tables: &mut Tables,
        depth: Range<usize>,
        epilogue: Option<&Epilogue>,
    ) -> Result<()> {
        let (product, width) = (self.product, V::LANES * V::WIDEST);
        let (a, b) = product.matrices(self.matrix);
        let [a_steps, b_steps, across] = tables.of(product, &depth, &self.cols);
        let block = Block { from: b, depth: b_steps, across, period: period(&product.depth, B) };
        // SAFETY: the tables hold offsets of elements of B.
        unsafe { pack(self.packed_b, width, V::LANES.max(GROUP), block) };

        let far_steps = step(&product.depth, A).abs() >= 16 && step(&product.rows, A) == 1;
        let packs_a = a.dtype != DType::F32 || far_steps && self.cols.len() > 2 * width;
        let packed_steps: &[isize; DEEPEST] = &const { panel::multiples(GROUP) };
        let largest = [MOST_ROWS, self.cols.len()];
        // SAFETY: the epilogue was made for this product, and gets no more than one strip at a time.
        let mut finisher =
            epilogue.map(|epilogue| unsafe { epilogue.start(self.matrix, largest) }).transpose()?;
        for band in parts(self.rows.clone(), BAND, MOST_ROWS) {
            let mut offsets = [0; BAND + MOST_ROWS];

            tabulate(&product.rows, A, band.start, &mut offsets[..band.len()]);
            let mut rows = offsets.map(|offset| a.start::<f32>().wrapping_offset(offset));
            if packs_a {
                let across = &offsets[..band.len()];
                let block =
                    Block { from: a, depth: a_steps, across, period: period(&product.depth, A) };
                // SAFETY: the tables hold offsets of elements of A.
                unsafe { pack(self.packed_a, GROUP, GROUP, block) };
                rows = from_fn(|i| {
                    self.packed_a
                        .wrapping_add(i / GROUP * GROUP * depth.len() + i % GROUP)
                        .cast_const()
                });
            }
            for strip in parts(0..band.len(), MOST_ROWS, 1) {
                let sums = self.out.at(band.start + strip.start, self.cols.start);
                let waiting = Sums { start: self.strip, stride: self.cols.len() };
                let panels = Panels {
                    a: from_fn(|i| rows[strip.start + i]),

                    depth: if packs_a { &packed_steps[..depth.len()] } else { a_steps },
                    b: self.packed_b.cast(),
                    b_step: width as isize,
                    b_panel: (width * depth.len()) as isize,
                    b_ahead: 8 * width as isize,
                    count: self.cols.len() / width,
                    from: (depth.start > 0).then_some(sums),
                    to: if finisher.is_some() { waiting } else { sums },
                };
                let (corner, extent) =
                    ([band.start + strip.start, self.cols.start], [strip.len(), self.cols.len()]);
                // SAFETY: the strip's rows of A, the packed block and the task's results are valid.
                unsafe {
                    panel::widest::<V, f32>(strip.len())(&panels);
                    last_panel::<V>(panels, strip.len(), self.cols.len() % width);
                    if let Some(finisher) = &mut finisher {
                        finisher.run(waiting, corner, extent)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The offsets of a block's steps in A and in B, and of its columns. A batch shares them.
struct Tables {
    scratch: Scratch,
    block: [Range<usize>; 2],
}

impl Tables {
    fn new(deepest: usize, widest: usize) -> Result<Self> {
        Ok(Self {
            scratch: Scratch::new((2 * deepest + widest) * size_of::<isize>())?,
            block: [0..0, 0..0],
        })
    }

    fn of(
        &mut self,
        product: &Product,
        depth: &Range<usize>,
        cols: &Range<usize>,
    ) -> [&[isize]; 3] {
        // SAFETY: the scratch was made for the largest block, and any bits are an `isize`.
        let all = unsafe {
            slice::from_raw_parts_mut(self.scratch.address(), 2 * depth.len() + cols.len())
        };
        let (steps, across) = all.split_at_mut(2 * depth.len());
        let (a_steps, b_steps) = steps.split_at_mut(depth.len());
        if self.block.each_ref() != [depth, cols] {
            self.block = [depth.clone(), cols.clone()];
            tabulate(&product.depth, A, depth.start, a_steps);
            tabulate(&product.depth, B, depth.start, b_steps);
            tabulate(&product.cols, B, cols.start, across);
        }
        [a_steps, b_steps, across]
    }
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
        let mut spare = MaybeUninit::<[[V; 4]; MOST_ROWS]>::uninit();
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
