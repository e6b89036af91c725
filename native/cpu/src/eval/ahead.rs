//! Asks for the next tile's memory a little at a time, so that it arrives while this one is computed.

use smallvec::SmallVec;

use super::chain::{FETCHES, Work};
use super::plan::{Place, Plan};
use crate::grid::Grid;
use crate::simd::prefetch_run;
use crate::streaming;
use crate::tile::{Extent, Tile};

/// More elements than this, asked for at once, stall the processor.
const PIECE: usize = 128;
/// How many elements ahead a plan of one chain fetches along a run. Others fetch the next tile.
const CHAIN_LEAD: usize = 1024;
/// The same in bytes, for a compiled loop.
const LOOP_LEAD: isize = 2048;

/// An array that is read or written in runs.
struct Stream {
    array: usize,
    width: usize,
    /// Elements from the start of a tile to where its fetching starts.
    lead: isize,
    next: Tile,
}

type Distances = SmallVec<[(usize, isize); 2]>;

#[derive(Default)]
pub struct Ahead {
    /// Those that the loops of chains fetch as they go, and those fetched between steps.
    carried: SmallVec<[Stream; 4]>,
    others: SmallVec<[Stream; 4]>,
    /// Those that their transposition fetches, with the elements between their tiles.
    transposed: Distances,
    /// Those of which a compiled loop fetches the next tile, with the bytes to that.
    looped: Distances,
}

impl Ahead {
    /// Has one of the grid's arrays fetched, if the plan has a good place for that.
    pub fn follow(&mut self, plan: &Plan, grid: &Grid, array: usize, width: usize) {
        let (row_stride, step) = (grid.rows.strides[array], grid.step(array));
        if grid.cols.strides[array] != 1 {
            return self.transposed.push((array, step));
        }
        if plan.long_steps > 1 && plan.has_loop_reading(array) {
            return self.looped.push((array, step * width as isize));
        }
        let is_one_run = grid.tile[0] == 1 || row_stride == grid.tile[1] as isize;
        let lead = match plan.long_steps {
            1 if is_one_run => CHAIN_LEAD as isize,
            1 => row_stride * CHAIN_LEAD.div_ceil(grid.tile[1]) as isize,
            _ => step,
        };
        let stream = Stream { array, width, lead, next: Tile::dense(std::ptr::null_mut(), 0) };
        if width == plan.carried_width && self.carried.len() < plan.carriers * FETCHES {
            self.carried.push(stream);
        } else if is_one_run
            && !plan.has_loop_writing(array)
            && (plan.long_steps > 2 || plan.carriers > 0 || plan.fetches_in_stream)
        {
            self.others.push(stream);
        }
    }

    pub fn fetches_between_steps(&self) -> bool {
        !self.others.is_empty()
    }

    /// For the copy that reads what is at `place`.
    #[inline(always)]
    pub fn next_tile(&self, place: Place) -> isize {
        distance(&self.transposed, place).unwrap_or(0)
    }

    /// For a compiled loop over what is at `place`.
    #[inline(always)]
    pub fn lead(&self, place: Place) -> isize {
        distance(&self.looped, place).unwrap_or(LOOP_LEAD)
    }

    #[inline(always)]
    pub fn aim(&mut self, arrays: &[Tile]) {
        for stream in self.carried.iter_mut().chain(&mut self.others) {
            let tile = arrays[stream.array];
            stream.next = Tile {
                start: tile.start.wrapping_offset(stream.lead * stream.width as isize),
                ..tile
            };
        }
    }

    /// Gives its share of the streams to one of the `carriers`.
    #[inline(always)]
    pub fn load(&self, work: &mut Work, carrier: usize, carriers: usize) {
        for stream in self.carried.iter().skip(carrier).step_by(carriers) {
            work.fetches[work.fetch_count] = stream.next;
            work.fetch_count += 1;
        }
    }

    /// Streams a tile in pieces, and fetches as much between them.
    ///
    /// # Safety
    /// As for [`streaming::copy`].
    pub unsafe fn fetch_while_streaming(
        &mut self,
        width: usize,
        to: Tile,
        from: Tile,
        [rows, cols]: Extent,
    ) {
        for row in 0..rows {
            for col in (0..cols).step_by(PIECE) {
                let ([to, from], length) =
                    ([to, from].map(|tile| tile.moved([row, col], width)), PIECE.min(cols - col));
                self.fetch(length);
                // SAFETY: the piece is part of the tiles.
                unsafe { streaming::copy(width, to, from, [1, length], 0) };
            }
        }
    }

    #[inline(always)]
    pub fn fetch(&mut self, elements: usize) {
        for stream in &mut self.others {
            let bytes = elements * stream.width;
            prefetch_run(stream.next.start, bytes);
            stream.next.start = stream.next.start.wrapping_add(bytes);
        }
    }
}

#[inline(always)]
fn distance(distances: &Distances, place: Place) -> Option<isize> {
    let is_there = |&&(array, _): &&(usize, isize)| place == Place::Array(array as u16);
    distances.iter().find(is_there).map(|&(_, distance)| distance)
}
