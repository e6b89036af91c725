//! Two products with an expression between them. A band of rows goes through all three in turn.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::expr::Expr;
use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::{Array, Result};

use super::pack::{Block, GROUP, pack};
use super::panel::{MOST_ROWS, Sums, is_in_runs, multiples};
use super::pass::{BAND, WORTH_OFFERING};
use super::product::{Operand, parts};
use super::strips::{Packed, groups};
use super::vector::{Vector, by_element, widths};
use crate::eval::{Access, Evaluator, Plan};
use crate::grid::Tiles;
use crate::scratch::Scratch;
use crate::tile::Tile;
use crate::walk::{Walk, points};
use crate::workers::{Shared, Workers};

/// Positions among the arrays. The expression's other inputs follow, and then the output.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

/// The right operands are multiplied in blocks of at most so many columns of B, or rows of C.
const BLOCK: usize = 512;
static ADJOINING: [isize; BLOCK] = multiples(1);
/// Bounds the time to notice a cancellation.
const TASK_NANOS: f64 = 15e6;
const NANOS_PER_ROW: f64 = 20.0;

/// `[m, k]` by `[k, n]`, and what the expression makes of that by `[n, p]`.
struct Pair<'a> {
    arrays: SmallVec<[&'a Array; 8]>,
    outer: Dims,
    /// Over `[m, n]`, for the expression's other inputs.
    inner: [Dim; 2],
    k: usize,
    p: usize,
    plan: Plan,
    /// How many rows the expression takes at a time.
    tile_rows: usize,
    /// Where the steps of the sums are in a row of A.
    steps: Vec<isize>,
}

/// What one thread needs to work on bands.
struct Bench<'a> {
    /// A tile's rows and then a band's. Each tile of results takes the place of the tile before.
    middle: Scratch,
    evaluator: Evaluator<'a>,
    tiles: Tiles,
}

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(workers: &Workers, between: &Expr, args: &[Array], out: &Array) -> Result<()> {
    let pair = Pair::new(between, args, out);
    let ([m, n], count) = (pair.inner.each_ref().map(|dim| dim.size), points(&pair.outer));
    let products = n * (pair.k + pair.p);
    let row_nanos =
        NANOS_PER_ROW + (products * pair.number_bytes()) as f64 / 160.0 + n as f64 * between.cost();
    let nanos = (count * m) as f64 * row_nanos;
    let (down, crew) = (m.div_ceil((TASK_NANOS / row_nanos).ceil() as usize), workers.crew(nanos));
    workers.ranges(count * down, nanos, |tasks| {
        let mut packed = [Scratch::new(pair.packed_bytes(B))?, Scratch::new(pair.packed_bytes(C))?];
        let packed = packed.each_mut().map(|scratch| Shared::new(scratch.address()));
        let (mut bench, mut at_hand) = (pair.bench()?, [None; 2]);
        for task in tasks {
            let offsets = Walk::new(&pair.outer, pair.arrays.len(), task / down).offsets;
            for ((operand, to), at_hand) in [B, C].into_iter().zip(&packed).zip(&mut at_hand) {
                if at_hand.replace(offsets[operand]) != Some(offsets[operand]) {
                    // SAFETY: one of the operand's matrices is there, and the scratch fits it.
                    unsafe { pair.pack(operand, offsets[operand], to.get()) };
                }
            }
            let rows = m * (task % down) / down..m * (task % down + 1) / down;
            let pass = |bench: &mut Bench, band: usize| {
                let first = rows.start + band * BAND;
                let (band, packed) = (first..rows.end.min(first + BAND), packed.each_ref());
                // SAFETY: both matrices are packed, and each band is taken once.
                by_element!(out.dtype(), E, V => unsafe {
                    pair.pass::<V>(bench, &offsets, packed.map(Shared::get), band)
                })
            };
            let bands = rows.len().div_ceil(BAND);
            if rows.len() * products < WORTH_OFFERING {
                (0..bands).try_for_each(|band| pass(&mut bench, band))?;
            } else {
                crew.offer(bands, |i| pass(&mut bench, i), |i| pass(&mut pair.bench()?, i))?;
            }
        }
        Ok(())
    })
}

impl<'a> Pair<'a> {
    fn new(between: &Expr, args: &'a [Array], out: &'a Array) -> Self {
        let arrays: SmallVec<[_; 8]> = args.iter().chain([out]).collect();
        let (mut shape, rank) = (out.spec().shape, out.shape().len());
        let (k, p) = (args[A].shape()[rank - 1], shape[rank - 1]);
        shape[rank - 1] = args[B].shape()[rank - 1];
        let dim = |axis| Dim::of(&shape, axis, arrays.iter().map(|array| array.layout()));
        let (outer, [rows, cols]) = (merge((0..rank - 2).map(dim)), [rank - 2, rank - 1].map(dim));
        let row_length = cols.size.try_into().ok();
        let middle = Access {
            row_stride: cols.size as isize,
            col_stride: 1,
            row_length,
            ..Access::default()
        };
        let other = |i: usize| Access {
            row_stride: rows.strides[i],
            col_stride: cols.strides[i],
            fixed: args[i].uniform_bytes().is_some(),
            ..middle
        };
        let others = (C + 1..args.len()).map(other);
        let accesses: SmallVec<[_; 8]> =
            [middle].into_iter().chain(others).chain([middle]).collect();
        let plan = Plan::storing(between, &accesses, shape.iter().product());
        let tile_rows = (plan.tile_elements() / cols.size).clamp(1, BAND);
        let steps = offsets_along(k, cols.strides[A]);
        Self { arrays, outer, inner: [rows, cols], k, p, plan, tile_rows, steps }
    }

    fn n(&self) -> usize {
        self.inner[1].size
    }

    fn number_bytes(&self) -> usize {
        self.arrays[A].dtype().width()
    }

    /// The length of a packed matrix's rows.
    fn padded(&self, cols: usize) -> usize {
        cols.next_multiple_of(widths(self.arrays[A].dtype())[1])
    }

    fn packed_bytes(&self, operand: usize) -> usize {
        let [depth, cols] = if operand == B { [self.k, self.n()] } else { [self.n(), self.p] };
        depth * self.padded(cols) * self.number_bytes()
    }

    fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        parts(0..self.n(), BLOCK, 64)
    }

    /// # Safety
    /// One of the operand's matrices is at `offset`, and `to` has its [`Pair::packed_bytes`].
    unsafe fn pack(&self, operand: usize, offset: isize, to: *mut u8) {
        let (array, [lanes, width]) = (self.arrays[operand], widths(self.arrays[A].dtype()));
        let [down, across] = self.inner.each_ref().map(|dim| dim.strides[operand]);
        let (along, side) = match operand {
            B => (across, offsets_along(self.k, down)),
            _ => (down, offsets_along(self.p, across)),
        };
        let offsets = offsets_along(self.n().min(BLOCK), along);
        for block in self.blocks() {
            let from = Operand::of(array).at(offset + block.start as isize * along);
            let (depth, across, numbers) = match operand {
                B => (&side[..], &offsets[..block.len()], self.k),
                _ => (&offsets[..block.len()], &side[..], self.padded(self.p)),
            };
            // SAFETY: passed on from the caller.
            unsafe {
                let to = to.add(block.start * numbers * self.number_bytes());
                pack(to, width, lanes.max(GROUP), Block { from, depth, across, period: 1 });
            }
        }
    }

    fn bench(&self) -> Result<Bench<'_>> {
        let middle = Scratch::new((self.tile_rows + BAND) * self.n() * self.number_bytes())?;
        let tile = |i: usize| Tile {
            start: self.arrays[i].address(),
            row_stride: self.inner[0].strides[i],
            col_stride: self.inner[1].strides[i],
        };
        let (own, others) =
            (Tile::dense(std::ptr::null_mut(), self.n()), C + 1..self.arrays.len() - 1);
        let tiles: Tiles = [own].into_iter().chain(others.map(tile)).chain([own]).collect();
        // SAFETY: only the fixed inputs are read yet, and each of those is one element.
        let evaluator = unsafe { Evaluator::new(&self.plan, &tiles, [self.tile_rows, self.n()]) }?;
        Ok(Bench { middle, evaluator, tiles })
    }

    /// # Safety
    /// `offsets` are those of some matrices, of which B and C are `packed`. Nothing else uses the
    /// band of their output, and the processor has the level of `V`.
    unsafe fn pass<V: Vector>(
        &self,
        bench: &mut Bench,
        offsets: &[isize],
        packed: [*mut u8; 2],
        band: Range<usize>,
    ) -> Result<()> {
        let row_of = |i: usize, row: usize| {
            let offset = offsets[i] + (band.start + row) as isize * self.inner[0].strides[i];
            Operand::of(self.arrays[i]).at(offset).start::<u8>().cast_mut()
        };
        let weights = Sums::<V::Number> { start: bench.middle.address(), stride: self.n() };
        let scores = weights.at(self.tile_rows, 0);
        let out = Sums { start: row_of(self.arrays.len() - 1, 0).cast(), stride: self.p };
        let multiply =
            |block: Packed, a: *const V::Number, stride: isize, adds: bool, to: Sums<_>| {
                let rows: [_; BAND] = std::array::from_fn(|row| row as isize * stride);
                for (group, height) in groups(band.len(), BAND / MOST_ROWS) {
                    let to = to.at(group.start, 0);
                    // SAFETY: passed on from the caller, and the bench has room for a band.
                    unsafe { block.multiply::<V>(a, &rows[group], height, adds.then_some(to), to) };
                }
            };
        let block_at = |operand: usize, numbers: usize, cols, steps| Packed {
            start: packed[operand - B].wrapping_add(numbers * size_of::<V::Number>()),
            cols,
            steps,
            in_runs: is_in_runs(steps),
        };

        for cols in self.blocks() {
            let block = block_at(B, cols.start * self.k, cols.len(), &self.steps);
            multiply(
                block,
                row_of(A, 0).cast(),
                self.inner[0].strides[A],
                false,
                scores.at(0, cols.start),
            );
        }
        for row in (0..band.len()).step_by(self.tile_rows) {
            let [from, others @ .., to] = &mut bench.tiles[..] else { unreachable!("two tiles") };
            [from.start, to.start] = [scores, weights].map(|sums| sums.at(row, 0).start.cast());
            others.iter_mut().zip(C + 1..).for_each(|(tile, i)| tile.start = row_of(i, row));
            let extent = [self.tile_rows.min(band.len() - row), self.n()];
            // SAFETY: the tiles have these rows, and the results' are before those that are read.
            unsafe { bench.evaluator.run(&bench.tiles, extent) }?;
        }
        for depth in self.blocks() {
            let steps = &ADJOINING[..depth.len()];
            let block = block_at(C, depth.start * self.padded(self.p), self.p, steps);
            multiply(
                block,
                weights.at(0, depth.start).start,
                self.n() as isize,
                depth.start > 0,
                out,
            );
        }
        Ok(())
    }
}

fn offsets_along(count: usize, stride: isize) -> Vec<isize> {
    (0..count as isize).map(|i| i * stride).collect()
}
