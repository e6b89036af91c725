//! Asks for the next tile's memory a little at a time, so that it arrives while this one is computed.

use smallvec::SmallVec;

use crate::simd::prefetch;
use crate::tile::{Extent, Tile};

const LINE: usize = 64;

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

    #[inline(always)]
    pub fn fetch(&mut self, elements: usize) {
        for stream in &mut self.streams {
            let bytes = elements * stream.width;
            (0..bytes.div_ceil(LINE))
                .for_each(|line| prefetch(stream.next.wrapping_add(line * LINE)));
            stream.next = stream.next.wrapping_add(bytes);
        }
    }
}
