//! Rows of A pass over one packed block of B, in bands that idle threads may take over.

use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ops::Range;

use tenrec_core::{Array, Result};

use super::epilogue::{Epilogue, Finisher};
use super::pack::{Block, GROUP, pack};
use super::panel::{self, MOST_ROWS, Panels, Sums};
use super::product::{A, Operand, Product, parts, period, step, tabulate};
use super::vector::{Vector, by_element};
use crate::scratch::Scratch;
use crate::workers::{Crew, Shared};

/// The most steps of the sum in any block.
pub const DEEPEST: usize = 1152;
/// Rows of A whose offsets are worked out, or that are packed, together.
const BAND: usize = 24;
/// With fewer products than this, a pass is over before another thread could help.
const WORTH_OFFERING: usize = 1 << 20;

pub struct Pass<'a, 'e> {
    pub product: &'a Product,
    pub matrix: usize,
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
    /// A strip of sums that wait for the epilogue, then a packed band of A.
    scratch: Scratch,
    finisher: Option<Finisher<'a>>,
}

impl Pass<'_, '_> {
    /// # Safety
    /// The block is packed, and nothing else uses these rows of the pass's columns.
    pub unsafe fn run(&self, crew: Crew, rows: Range<usize>) -> Result<()> {
        let band = |i: usize| rows.start + i * BAND..rows.end.min(rows.start + (i + 1) * BAND);
        // SAFETY: passed on from the caller; each band is taken once.
        let add = |bench: &mut Bench, i| by_element!(self.a.dtype.lane(), E, V => unsafe { self.add::<V>(bench, band(i)) });
        let (count, mut own) = (rows.len().div_ceil(BAND), self.bench()?);
        if rows.len() * self.steps.len() * self.cols.len() < WORTH_OFFERING {
            return (0..count).try_for_each(|i| add(&mut own, i));
        }
        crew.offer(count, |i| add(&mut own, i), |i| add(&mut self.bench()?, i))
    }

    fn bench(&self) -> Result<Bench<'_>> {
        let floats = MOST_ROWS * self.cols.len() + BAND * self.steps.len();
        // SAFETY: the epilogue was made for this product, and gets no more than one strip at a time.
        let finisher = self
            .epilogue
            .map(|epilogue| unsafe { epilogue.start(self.matrix, [MOST_ROWS, self.cols.len()]) });
        Ok(Bench {
            scratch: Scratch::new(floats * self.a.dtype.lane().width())?,
            finisher: finisher.transpose()?,
        })
    }

    /// # Safety
    /// As for [`Pass::run`], and the processor has the level of `V`.
    unsafe fn add<V: Vector>(&self, bench: &mut Bench, band: Range<usize>) -> Result<()> {
        let &Self { product, a, steps, ref cols, .. } = self;
        let width = V::LANES * V::WIDEST;
        let waiting = Sums::<V::Number> { start: bench.scratch.address(), stride: cols.len() };
        let packed_a = waiting.at(MOST_ROWS, 0).start;
        let far_steps = step(&product.depth, A).abs() >= 16 && step(&product.rows, A) == 1;
        let packs_a = a.dtype != a.dtype.lane() || far_steps && cols.len() > 2 * width;
        let packed_steps: &[isize; DEEPEST] = &const { panel::multiples(GROUP) };

        let mut offsets = [0; BAND + MOST_ROWS];
        tabulate(&product.rows, A, band.start, &mut offsets[..band.len()]);
        let mut rows = offsets.map(|offset| a.start::<V::Number>().wrapping_offset(offset));
        if packs_a {
            let across = &offsets[..band.len()];
            let block = Block { from: a, depth: steps, across, period: period(&product.depth, A) };
            // SAFETY: the tables hold offsets of elements of A.
            unsafe { pack(packed_a.cast(), GROUP, GROUP, block) };
            rows = from_fn(|i| {
                packed_a.wrapping_add(i / GROUP * GROUP * steps.len() + i % GROUP).cast_const()
            });
        }
        let in_runs = self.in_runs && !packs_a;
        let out = Sums { start: self.out.address().cast(), stride: product.n };
        for strip in parts(0..band.len(), MOST_ROWS, 1) {
            let corner = [band.start + strip.start, cols.start];
            let sums = out.at(self.matrix * product.m + corner[0], corner[1]);
            let panels = Panels {
                a: from_fn(|i| rows[strip.start + i]),
                depth: if packs_a { &packed_steps[..steps.len()] } else { steps },
                b: self.packed_b.get(),
                b_step: width as isize,
                b_panel: (width * steps.len()) as isize,
                b_ahead: 8 * width as isize,
                count: cols.len() / width,
                from: self.adds.then_some(sums),
                to: if bench.finisher.is_some() { waiting } else { sums },
            };
            // SAFETY: the strip's rows of A, the packed block and the strip's results are valid.
            unsafe {
                panel::for_packed::<V>(strip.len(), V::WIDEST, in_runs)(&panels);
                last_panel::<V>(panels, strip.len(), cols.len() % width, in_runs);
                if let Some(finisher) = &mut bench.finisher {
                    finisher.run(waiting, corner, [strip.len(), cols.len()])?;
                }
            }
        }
        Ok(())
    }
}

/// The `cols` columns after the whole panels.
///
/// # Safety
/// As for a [`panel::Kernel`].
unsafe fn last_panel<V: Vector>(whole: Panels<V::Number>, rows: usize, cols: usize, in_runs: bool) {
    if cols == 0 {
        return;
    }
    let first = whole.count * V::LANES * V::WIDEST;
    let (from, to) = (whole.from.map(|sums| sums.at(0, first)), whole.to.at(0, first));
    let b = whole
        .b
        .wrapping_offset(whole.count as isize * whole.b_panel * size_of::<V::Number>() as isize);

    let kernel = panel::for_packed::<V>(rows, cols.div_ceil(V::LANES), in_runs);
    // SAFETY: the packed panel is padded, and sums that would overhang go to a spare tile.
    unsafe {
        if cols.is_multiple_of(V::LANES) {
            return kernel(&Panels { b, count: 1, from, to, ..whole });
        }
        let mut spare = MaybeUninit::<[[V; 4]; MOST_ROWS]>::uninit();
        let spare = Sums::<V::Number> { start: spare.as_mut_ptr().cast(), stride: 4 * V::LANES };
        kernel(&Panels { b, count: 1, from: None, to: spare, ..whole });
        for row in 0..rows {
            for col in 0..cols {
                *to.at(row, col).start = *spare.at(row, col).start
                    + from.map_or(num_traits::zero(), |from| *from.at(row, col).start);
            }
        }
    }
}
