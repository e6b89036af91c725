//! Small blocks of device memory that are kept for the stream that used them last. Reusing one
//! spares two calls to the driver, and gives a program the same addresses on each run.

use rustc_hash::FxHashMap;

use crate::stream::Queue;

/// The kernel that fills a larger block takes longer than asking the driver for it.
const MAX_BLOCK_BYTES: usize = 32 << 20;
/// Beyond either of these, the next request that no spare block meets lets go of them all.
const MAX_BYTES: usize = 512 << 20;
const MAX_SIZES: usize = 4096;

pub struct Block {
    pub address: u64,
    pub bytes: usize,
    pub queue: &'static Queue,
}

#[derive(Default)]
pub struct Spares {
    /// By the address of the queue, and size.
    blocks: FxHashMap<(usize, usize), Vec<Block>>,
    bytes: usize,
}

fn key(queue: &Queue, bytes: usize) -> (usize, usize) {
    (std::ptr::from_ref(queue).addr(), bytes)
}

impl Spares {
    pub fn suits(bytes: usize) -> bool {
        bytes <= MAX_BLOCK_BYTES
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Sizes that are no longer asked for would otherwise pile up.
    pub fn is_overfull(&self) -> bool {
        self.bytes > MAX_BYTES || self.blocks.len() > MAX_SIZES
    }

    pub fn keep(&mut self, block: Block) {
        self.bytes += block.bytes;
        self.blocks.entry(key(block.queue, block.bytes)).or_default().push(block);
    }

    /// The block that was let go of last, which is the likeliest to be in the GPU's cache.
    pub fn take(&mut self, queue: &Queue, bytes: usize) -> Option<u64> {
        let block = self.blocks.get_mut(&key(queue, bytes))?.pop()?;
        self.bytes -= bytes;
        Some(block.address)
    }

    pub fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.blocks.into_values().flatten()
    }
}
