//! Windows that lie along lines of pixels, as in a convolution with channels first, are multiplied
//! where they are. Packing would copy each pixel once for each tap.
//!
//! Lines with short gaps between them are taken as one run. Each place in a run gets a sum, and those
//! in the gaps are dropped.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::layout::Dim;
use tenrec_core::{Array, Result};

use super::epilogue::Epilogue;
use super::panel::{self, Sums, Windows};
use super::pass::DEEPEST;
use super::product::{A, B, Product, parts, tabulate};
use super::strips::groups;
use super::vector::{Vector, by_element, widths};
use crate::scratch::Scratch;
use crate::simd::{Level, level, prefetch};
use crate::stencil;
use crate::walk::{Walk, points};
use crate::workers::Workers;

/// Bounds the time of a task. More rows of A repay the packing in any case.
const MOST_FILTERS: usize = 64;
/// With so few, the sums can be longer for as much work. They are then added up in parts.
const FEW_FILTERS: usize = 8;
const DEEPEST_FOR_FEW: usize = DEEPEST * MOST_FILTERS / FEW_FILTERS;
/// A piece has about so many sums, unless it would then be shorter than `SHORTEST_PIECE`.
const PIECE_SUMS: usize = 2048;
const SHORTEST_PIECE: usize = 256;
/// The vectors in most pieces fit so many.
const USUAL_VECTORS: usize = 320;
/// How many results ahead of their writing are fetched.
const LEAD: usize = 256;

pub struct Runs<'a> {
    product: &'a Product,
    /// The dims of B's columns that count the runs.
    outer: &'a [Dim],
    /// The results in a line, and the places from one line to the next.
    line: usize,
    pitch: usize,
    lines: usize,
}

/// Where each row is in A, and each step in A and in B.
struct Tables {
    rows: Vec<isize>,
    steps: [Vec<isize>; 2],
}

impl<'a> Runs<'a> {
    pub fn find(product: &'a Product, b: &Array) -> Option<Self> {
        let (line, outer) = product.cols.split_last()?;
        let suits = !product.lane().is_complex()
            && [product.a.dtype, product.b.dtype] == [product.lane(); 2]
            && product.m <= MOST_FILTERS
            && product.k <= if product.m <= FEW_FILTERS { DEEPEST_FOR_FEW } else { DEEPEST }
            && line.strides[B] == 1
            && stencil::overlaps(b);
        if !suits {
            return None;
        }
        let [lanes, panel] = widths(product.lane());
        let apart = Self { product, outer, line: line.size, pitch: line.size, lines: 1 };
        let joined = outer.split_last().and_then(|(lines, outer)| {
            let pitch =
                usize::try_from(lines.strides[B]).ok().filter(|&pitch| pitch > line.size)?;
            Some(Self { outer, pitch, lines: lines.size, ..apart })
        });
        let places = |runs: &Self| points(runs.outer) * runs.length().next_multiple_of(lanes);
        let runs = [Some(apart), joined].into_iter().flatten();
        let runs = runs.filter(|runs| runs.length() >= panel).min_by_key(places)?;
        let &Product { m, k, n, .. } = product;
        let work = |sides: [usize; 3]| sides.into_iter().map(|side| side as f64).product::<f64>();
        // Packing takes about as long as so many more rows would, and moving the results as so many more steps.
        let [packing, moving] = if level() == Level::Avx512 { [6, 4] } else { [3, 8] };
        (work([m, k + moving, places(&runs)]) <= work([m + packing, k, n])).then_some(runs)
    }

    /// How many places of a run are finished together: a multiple of any panel's.
    fn piece(&self) -> usize {
        (PIECE_SUMS / self.product.m).next_power_of_two().max(SHORTEST_PIECE)
    }

    fn length(&self) -> usize {
        (self.lines - 1) * self.pitch + self.line
    }

    /// # Safety
    /// `out` is a row-major array of the product's shape that nothing else uses. Any epilogue was made for both.
    pub unsafe fn run(
        &self,
        workers: &Workers,
        epilogue: Option<&Epilogue>,
        out: &Array,
    ) -> Result<()> {
        let (product, pieces) = (self.product, self.length().div_ceil(self.piece()));
        let table = |dims: &[Dim], operand| {
            let mut offsets = vec![0; points(dims)];
            tabulate(dims, operand, 0, &mut offsets);
            offsets
        };
        let steps = [A, B].map(|operand| table(&product.depth, operand));
        let tables = Tables { rows: table(&product.rows, A), steps };
        let count = product.count() * points(self.outer) * pieces;
        workers.ranges(count, product.nanos(product.k), |tasks| {
            // SAFETY: passed on from the caller, and tasks cover different results.
            by_element!(product.lane(), E, V => unsafe { self.work::<V>(&tables, epilogue, out, tasks) })
        })
    }

    /// Each task is a piece of a run.
    ///
    /// # Safety
    /// As for [`Self::run`], and the processor has the level of `V`.
    unsafe fn work<V: Vector>(
        &self,
        Tables { rows, steps }: &Tables,
        epilogue: Option<&Epilogue>,
        out: &Array,
        tasks: Range<usize>,
    ) -> Result<()> {
        let (m, length, width) = (self.product.m, self.length(), V::LANES * V::WIDEST);
        let (runs, longest) = (points(self.outer), self.piece());
        let (pieces, stride) = (length.div_ceil(longest), V::LANES + longest);
        let mut scratch = Scratch::new(m * stride * size_of::<V::Number>())?;
        // A run's last panel reaches back by less than a vector, for which the sums have a margin.
        let margined = Sums::<V::Number> { start: scratch.address(), stride };
        let results = Sums::<V::Number> { start: out.address().cast(), stride: self.product.n };
        // SAFETY: there is a first matrix.
        let finisher = epilogue.map(|epilogue| unsafe { epilogue.start(0, [m, longest]) });
        let mut finisher = finisher.transpose()?;
        for task in tasks {
            let (matrix, run) = (task / pieces / runs, task / pieces % runs);
            let piece = task % pieces * longest..length.min((task % pieces + 1) * longest);
            let [first, end] = [piece.start, piece.end].map(|place| self.results_before(place));
            if first == end {
                continue;
            }
            let (a, b) = self.product.matrices(matrix);
            let b = b.at(Walk::new(self.outer, 2, run).offsets[B]);
            for place in piece.clone().step_by(width) {
                let vectors = (length - place).div_ceil(V::LANES).min(V::WIDEST);
                let place = place.min(length - vectors * V::LANES);
                for (strips, height) in groups(m, m) {
                    for depth in parts(0..self.product.k, DEEPEST, 1) {
                        let windows = Windows {
                            a: a.start(),
                            b: b.at(place as isize).start(),
                            to: margined.at(strips.start, V::LANES + place - piece.start),
                            rows: &rows[strips.clone()],
                            steps: [A, B].map(|side| &steps[side][depth.clone()]),
                            adds: depth.start > 0,
                        };
                        // SAFETY: the panel lies in the run, whose gaps are inside the buffer of B.
                        unsafe { panel::for_windows::<V>(height, vectors)(&windows) };
                    }
                }
            }
            let (sums, col) = (margined.at(0, V::LANES), run * self.lines * self.line + first);
            // SAFETY: those are the piece's sums, and its results are this task's alone.
            unsafe {
                let Some(finisher) = &mut finisher else {
                    self.close_gaps::<V>(piece, sums, results.at(matrix * m, col));
                    continue;
                };
                if self.lines > 1 {
                    self.close_gaps::<V>(piece, sums, sums);
                }
                finisher.turn_to(matrix);
                finisher.run(sums, [0, col], [m, end - first])?;
            }
        }
        Ok(())
    }

    fn results_before(&self, place: usize) -> usize {
        place / self.pitch * self.line + self.line.min(place % self.pitch)
    }

    /// Moves the results among the sums of a piece next to each other.
    ///
    /// # Safety
    /// The processor has the level of `V`, and both are valid for all rows. They are the same, or disjoint.
    unsafe fn close_gaps<V: Vector>(
        &self,
        piece: Range<usize>,
        from: Sums<V::Number>,
        to: Sums<V::Number>,
    ) {
        let mut vectors = SmallVec::<[[usize; 2]; USUAL_VECTORS]>::new();
        for start in (piece.start / self.pitch * self.pitch..piece.end).step_by(self.pitch) {
            let end = piece.end.min(start + self.line);
            let places = (start.max(piece.start)..end).step_by(V::LANES);
            vectors.extend(places.map(|place| [place - piece.start, V::LANES.min(end - place)]));
        }
        // SAFETY: passed on from the caller. No sum is written over before it is read.
        unsafe {
            V::enable(
                #[inline(always)]
                |_| {
                    for row in 0..self.product.m {
                        let (from, mut to) = (from.at(row, 0).start, to.at(row, 0).start);
                        for &[place, lanes] in &vectors {
                            prefetch(to.wrapping_add(LEAD));
                            V::load_first(from.add(place), lanes).store_first(to, lanes);
                            to = to.add(lanes);
                        }
                    }
                },
            );
        }
    }
}
