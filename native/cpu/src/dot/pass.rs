//! Rows of A pass over one packed block of B, in bands that idle threads may take over.

use std::ops::Range;
use std::slice;

use tenrec_core::Result;

use super::epilogue::{Epilogue, Finisher};
use super::pack::{Block, GROUP, pack};
use super::panel::{self, MOST_ROWS, Sums};
use super::product::{A, Operand, Product, period, tabulate};
use super::strips::{Packed, groups};
use super::vector::{Vector, by_element};
use crate::scratch::Scratch;
use crate::workers::{Crew, Shared};

/// The most steps of the sum in any block.
pub const DEEPEST: usize = 1152;
/// Rows of A whose offsets are worked out, or that are packed, together.
pub const BAND: usize = 48;
/// The same if B's block has no more than so many entries, and a row is over in a few cycles.
const LIGHT_BAND: usize = 8 * BAND;
const LIGHT_ENTRIES: usize = 512;
/// Narrow strips are multiplied, and then finished, together up to this many results.
const TOGETHER: usize = 2048;
/// So many columns repay packing A an element at a time.
const WORTH_GATHERING: usize = 128;
/// With fewer products than this, a pass is over before another thread could help.
pub const WORTH_OFFERING: usize = 1 << 20;

pub struct Pass<'a, 'e> {
    pub product: &'a Product,
    /// Which matrix of the output it adds to.
    pub result: usize,
    pub a: Operand,
    /// Where each of the block's steps is in a row of A.
    pub steps: &'a [isize],
    /// See [`panel::is_in_runs`].
    pub in_runs: bool,
    pub packed_b: Shared<u8>,
    pub cols: Range<usize>,
    /// Whether earlier blocks have begun the sums.
    pub adds: bool,
    pub epilogue: Option<&'a Epilogue<'e>>,
    pub out: &'a Shared<u8>,
}

/// What one thread needs to work on a pass.
struct Bench<'a> {
    /// Where each row of a band is in A.
    rows: Scratch,
    /// Strips of sums that wait for the epilogue, then a packed band of A.
    scratch: Scratch,
    finisher: Option<Box<Finisher<'a>>>,
}

impl Pass<'_, '_> {
    /// # Safety
    /// The block is packed, and nothing else uses these rows of the pass's columns.
    pub unsafe fn run(&self, crew: Crew, rows: Range<usize>) -> Result<()> {
        let length = self.band_rows();
        let band = |i: usize| rows.start + i * length..rows.end.min(rows.start + (i + 1) * length);
        // SAFETY: passed on from the caller; each band is taken once.
        let add = |bench: &mut Bench, i| unsafe {
            #[cfg(target_arch = "x86_64")]
            if self.product.in_twins {
                return self.add::<super::vector::Twins>(bench, band(i));
            }
            by_element!(self.product.lane(), E, V => self.add::<V>(bench, band(i)))
        };
        let (count, mut own) = (rows.len().div_ceil(length), self.bench()?);
        if rows.len() * self.steps.len() * self.cols.len() < WORTH_OFFERING {
            return (0..count).try_for_each(|i| add(&mut own, i));
        }
        crew.offer(count, |i| add(&mut own, i), |i| add(&mut self.bench()?, i))
    }

    fn band_rows(&self) -> usize {
        if self.steps.len() * self.cols.len() <= LIGHT_ENTRIES { LIGHT_BAND } else { BAND }
    }

    fn strips_together(&self) -> usize {
        (TOGETHER / self.cols.len()).clamp(MOST_ROWS, self.band_rows()) / MOST_ROWS
    }

    fn bench(&self) -> Result<Bench<'_>> {
        let rows = self.strips_together() * MOST_ROWS;
        let floats = rows * self.cols.len() + self.band_rows() * self.steps.len();
        // SAFETY: the epilogue was made for this product, and gets no more rows at a time.
        let finisher = self
            .epilogue
            .map(|epilogue| unsafe { epilogue.start(self.result, [rows, self.cols.len()]) });
        Ok(Bench {
            rows: Scratch::new(self.band_rows() * size_of::<isize>())?,
            scratch: Scratch::new(floats * self.a.dtype.lane().width())?,
            finisher: finisher.transpose()?.map(Box::new),
        })
    }

    /// # Safety
    /// As for [`Pass::run`], and the processor has the level of `V`.
    unsafe fn add<V: Vector>(&self, bench: &mut Bench, band: Range<usize>) -> Result<()> {
        let &Self { product, a, steps, ref cols, .. } = self;
        let together = self.strips_together();
        let waiting = Sums::<V::Number> { start: bench.scratch.address(), stride: cols.len() };
        let packed_a = waiting.at(together * MOST_ROWS, 0).start;
        let packs_a = a.dtype != a.dtype.lane()
            || product.has_transposed_a() && cols.len() > V::LANES * V::WIDEST
            || product.has_scattered_a() && cols.len() >= WORTH_GATHERING;
        let packed_steps: &[isize; DEEPEST] = &const { panel::multiples(GROUP) };

        // SAFETY: the scratch has room for a band, and any bits are an `isize`.
        let offsets = unsafe { slice::from_raw_parts_mut(bench.rows.address(), band.len()) };
        tabulate(&product.rows, A, band.start, offsets);
        if packs_a {
            let block =
                Block { from: a, depth: steps, across: offsets, period: period(&product.depth, A) };
            // SAFETY: the tables hold offsets of elements of A.
            unsafe { pack(packed_a.cast(), GROUP, GROUP, block) };
            for (i, offset) in offsets.iter_mut().enumerate() {
                *offset = (i / GROUP * GROUP * steps.len() + i % GROUP) as isize;
            }
        }
        let start = if packs_a { packed_a } else { a.start() };
        let block = Packed {
            start: self.packed_b.get(),
            cols: cols.len(),
            steps: if packs_a { &packed_steps[..steps.len()] } else { steps },
            in_runs: self.in_runs && !packs_a,
        };
        let out = Sums { start: self.out.get().cast(), stride: product.n };
        for (group, height) in groups(band.len(), together) {
            let (corner, count) = ([band.start + group.start, cols.start], group.len());
            let sums = out.at(self.result * product.m + corner[0], corner[1]);
            let to = if bench.finisher.is_some() { waiting } else { sums };
            // SAFETY: the strips' rows of A, the packed block and the strips' results are valid.
            unsafe {
                block.multiply::<V>(start, &offsets[group], height, self.adds.then_some(sums), to);
                if let Some(finisher) = &mut bench.finisher {
                    finisher.run(waiting, corner, [count, cols.len()])?;
                }
            }
        }
        Ok(())
    }
}
