//! Rows of A pass over one packed block of B, in bands that idle threads may take over.

use std::ops::Range;

use tenrec_core::{Array, Result};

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
const BAND: usize = 48;
/// Narrow strips are multiplied, and then finished, together up to this many results.
const TOGETHER: usize = 2048;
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
    pub out: &'a Array,
}

/// What one thread needs to work on a pass.
struct Bench<'a> {
    /// Strips of sums that wait for the epilogue, then a packed band of A.
    scratch: Scratch,
    finisher: Option<Box<Finisher<'a>>>,
}

impl Pass<'_, '_> {
    /// # Safety
    /// The block is packed, and nothing else uses these rows of the pass's columns.
    pub unsafe fn run(&self, crew: Crew, rows: Range<usize>) -> Result<()> {
        let band = |i: usize| rows.start + i * BAND..rows.end.min(rows.start + (i + 1) * BAND);
        // SAFETY: passed on from the caller; each band is taken once.
        let add = |bench: &mut Bench, i| unsafe {
            by_element!(self.product.lane(), E, V => self.add::<V>(bench, band(i)))
        };
        let (count, mut own) = (rows.len().div_ceil(BAND), self.bench()?);
        if rows.len() * self.steps.len() * self.cols.len() < WORTH_OFFERING {
            return (0..count).try_for_each(|i| add(&mut own, i));
        }
        crew.offer(count, |i| add(&mut own, i), |i| add(&mut self.bench()?, i))
    }

    fn strips_together(&self) -> usize {
        (TOGETHER / self.cols.len()).clamp(MOST_ROWS, BAND) / MOST_ROWS
    }

    fn bench(&self) -> Result<Bench<'_>> {
        let rows = self.strips_together() * MOST_ROWS;
        let floats = rows * self.cols.len() + BAND * self.steps.len();
        // SAFETY: the epilogue was made for this product, and gets no more rows at a time.
        let finisher = self
            .epilogue
            .map(|epilogue| unsafe { epilogue.start(self.result, [rows, self.cols.len()]) });
        Ok(Bench {
            scratch: Scratch::new(floats * self.a.dtype.lane().width())?,
            finisher: finisher.transpose()?.map(Box::new),
        })
    }

    /// # Safety
    /// As for [`Pass::run`], and the processor has the level of `V`.
    unsafe fn add<V: Vector>(&self, bench: &mut Bench, band: Range<usize>) -> Result<()> {
        let &Self { product, a, steps, ref cols, .. } = self;
        let (width, together) = (V::LANES * V::WIDEST, self.strips_together());
        let waiting = Sums::<V::Number> { start: bench.scratch.address(), stride: cols.len() };
        let packed_a = waiting.at(together * MOST_ROWS, 0).start;
        let packs_a =
            a.dtype != a.dtype.lane() || product.has_transposed_a() && cols.len() > 2 * width;
        let packed_steps: &[isize; DEEPEST] = &const { panel::multiples(GROUP) };

        let mut offsets = [0; BAND];
        tabulate(&product.rows, A, band.start, &mut offsets[..band.len()]);
        let (offsets, mut rows) = (&offsets[..band.len()], [std::ptr::null(); BAND]);
        if packs_a {
            let block =
                Block { from: a, depth: steps, across: offsets, period: period(&product.depth, A) };
            // SAFETY: the tables hold offsets of elements of A.
            unsafe { pack(packed_a.cast(), GROUP, GROUP, block) };
        }
        for (i, (row, &offset)) in rows.iter_mut().zip(offsets).enumerate() {
            *row = match packs_a {
                true => packed_a.wrapping_add(i / GROUP * GROUP * steps.len() + i % GROUP),
                false => a.start::<V::Number>().wrapping_offset(offset),
            };
        }
        let block = Packed {
            start: self.packed_b.get(),
            cols: cols.len(),
            steps: if packs_a { &packed_steps[..steps.len()] } else { steps },
            in_runs: self.in_runs && !packs_a,
        };
        let out = Sums { start: self.out.address().cast(), stride: product.n };
        for (group, height) in groups(band.len(), together) {
            let (corner, count) = ([band.start + group.start, cols.start], group.len());
            let sums = out.at(self.result * product.m + corner[0], corner[1]);
            let to = if bench.finisher.is_some() { waiting } else { sums };
            // SAFETY: the strips' rows of A, the packed block and the strips' results are valid.
            unsafe {
                block.multiply::<V>(&rows[group], height, self.adds.then_some(sums), to);
                if let Some(finisher) = &mut bench.finisher {
                    finisher.run(waiting, corner, [count, cols.len()])?;
                }
            }
        }
        Ok(())
    }
}
