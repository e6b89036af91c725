//! Asks for the next tile's memory a little at a time, so that it arrives while this one is computed.

use smallvec::SmallVec;

use super::loops::{Call, Primitive};
use crate::simd::{LINE_BYTES, prefetch};
use crate::tile::{Extent, Tile};

/// More elements than this, asked for at once, stall the processor.
const BURST: usize = 256;

/// An array that is read or written in one run per tile.
struct Stream {
    array: usize,
    width: usize,
    next: *const u8,
}

#[derive(Default)]
pub struct Ahead {
    streams: SmallVec<[Stream; 4]>,
}

impl Ahead {
    pub fn follow(&mut self, array: usize, width: usize) {
        self.streams.push(Stream { array, width, next: std::ptr::null() });
    }

    pub fn is_idle(&self) -> bool {
        self.streams.is_empty()
    }

    /// Expects the next tile right after this one.
    #[inline(always)]
    pub fn aim(&mut self, arrays: &[Tile], [rows, cols]: Extent) {
        for stream in &mut self.streams {
            stream.next = arrays[stream.array].start.wrapping_add(rows * cols * stream.width);
        }
    }

    /// Runs one of `steps` slow primitives of one argument in pieces, and fetches its part between them.
    ///
    /// # Safety
    /// As for a [`Primitive`] between elements of `width` bytes.
    pub unsafe fn fetch_during(&mut self, run: Primitive, call: Call, width: usize, steps: usize) {
        let [rows, cols] = call.extent;
        for row in 0..rows {
            for col in (0..cols).step_by(BURST) {
                let [out, a] = [0, 1].map(|i| call.tiles[i].moved([row, col], width));
                let length = BURST.min(cols - col);
                self.fetch(length / steps);
                // SAFETY: the piece is part of the call.
                unsafe { run(&Call::of(out, a, [1, length])) };
            }
        }
    }

    #[inline(always)]
    pub fn fetch(&mut self, elements: usize) {
        for stream in &mut self.streams {
            let bytes = elements * stream.width;
            (0..bytes.div_ceil(LINE_BYTES))
                .for_each(|line| prefetch(stream.next.wrapping_add(line * LINE_BYTES)));
            stream.next = stream.next.wrapping_add(bytes);
        }
    }
}
