//! The general real product: a packed block of B stays in the second-level cache while strips of A
//! pass over it.

use std::ops::Range;
use std::slice;

use tenrec_core::{DType, Result};

use super::epilogue::Epilogue;
use super::pack::{Block, GROUP, pack};
use super::panel::{MOST_ROWS, is_in_runs};
use super::pass::{DEEPEST, Pass};
use super::product::{A, B, Product, parts, period, step, tabulate};
use super::twins;
use super::vector::widths;
use crate::scratch::Scratch;
use crate::simd::{Level, level};
use crate::workers::{Shared, Workers};

const MOST_COLS: usize = 512;
/// Packing B costs too much for fewer rows than this, and a task takes too long with more than that.
const TASK_ROWS: Range<usize> = 192..1024;

pub fn is_one_pass(product: &Product) -> bool {
    product.k <= block_depth(product)
}

/// Narrow blocks can be deeper and still fit the cache. Few rows need no wide ones, and with the
/// widest vectors neither does an A that is read as it lies.
fn block_depth(product: &Product) -> usize {
    let is_plain = product.a.dtype == product.lane() && step(&product.depth, A) == 1;
    if product.m <= 256 || is_plain && level() == Level::Avx512 {
        DEEPEST
    } else {
        DEEPEST / product.n.div_ceil(64).min(3)
    }
}

fn blocks(product: &Product, depth: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let unit = GROUP * period(&product.depth, B);
    let most = block_depth(product);
    parts(depth, if is_one_pass(product) { most } else { most / unit * unit }, unit)
}

/// Adds the steps in `depth` to `out`, or starts it if they are the first.
/// Sections of `length` steps each have sums of their own.
///
/// # Safety
/// `out` is a row-major array of the product's shape, for each section, that nothing else uses.
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    length: usize,
    epilogue: Option<&Epilogue>,
    out: &Shared<u8>,
) -> Result<()> {
    let ([lanes, width], number_bytes) = (widths(product.lane()), product.lane().width());
    let nanos = product.nanos(depth.len());
    let sections = depth.len().div_ceil(length);
    let results = sections * product.count();
    let section =
        |i: usize| depth.start + i * length..depth.end.min(depth.start + (i + 1) * length);
    let lengths = [0, sections - 1].into_iter().flat_map(|i| blocks(product, section(i)));
    let deepest = lengths.map(|block| block.len()).max().unwrap_or(1);
    // Processors with the widest vectors have at least twice the cache.
    let block_elements = DEEPEST * if level() == Level::Avx512 { 512 } else { 256 } / number_bytes;
    let (panels, most_panels) =
        (product.n.div_ceil(width), (block_elements / deepest).min(MOST_COLS) / width);
    let [down, across] = split(results, product.m, panels, most_panels, workers.threads_for(nanos));
    let widest = panels.div_ceil(across) * width;
    let crew = workers.crew(nanos);
    workers.ranges(results * down * across, nanos, |tasks| {
        let mut scratch = Scratch::new(deepest * widest * number_bytes)?;
        let mut tables = Tables::new(deepest, widest)?;
        for task in tasks {
            let (result, i, j) = (task / (down * across), task / across % down, task % across);
            let edge = |j: usize| product.n.min(panels * j / across * width);
            let (rows, cols) =
                (product.m * i / down..product.m * (i + 1) / down, edge(j)..edge(j + 1));
            let (a, b) = product.matrices(result % product.count());
            let own = section(result / product.count());
            for depth in blocks(product, own.clone()) {
                let [steps, b_steps, across] = tables.of(product, &depth, &cols);
                let block =
                    Block { from: b, depth: b_steps, across, period: period(&product.depth, B) };
                // SAFETY: the tables hold offsets of elements of B, and the scratch fits the largest block.
                unsafe {
                    if product.in_twins && b.dtype == DType::BF16 {
                        let apart = step(&product.depth, B) / 2;
                        twins::interleave(scratch.address(), width, block, apart);
                    } else {
                        pack(scratch.address(), width, lanes.max(GROUP), block);
                    }
                }
                let pass = Pass {
                    product,
                    result,
                    a,
                    steps,
                    in_runs: is_in_runs(steps),
                    packed_b: Shared::new(scratch.address()),
                    cols: cols.clone(),
                    adds: depth.start > if sections > 1 { own.start } else { 0 },
                    epilogue: epilogue.filter(|_| depth.end == product.k),
                    out,
                };
                // SAFETY: tasks cover different results.
                unsafe { pass.run(crew, rows.clone()) }?;
            }
        }
        Ok(())
    })
}

/// Into how many blocks of rows and of columns to cut each result.
fn split(
    results: usize,
    rows: usize,
    panels: usize,
    most_panels: usize,
    threads: usize,
) -> [usize; 2] {
    let (mut down, mut across) = (rows.div_ceil(TASK_ROWS.end), panels.div_ceil(most_panels));
    loop {
        let tasks = results * down * across;
        if threads == 1 || tasks.is_multiple_of(threads) || tasks >= 8 * threads {
            return [down, across];
        } else if rows / (down + 1) >= TASK_ROWS.start {
            down += 1;
        } else if panels / (across + 1) >= 2 {
            across += 1;
        } else if rows / (down + 1) >= 2 * MOST_ROWS {
            down += 1;
        } else {
            return [down, across];
        }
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
