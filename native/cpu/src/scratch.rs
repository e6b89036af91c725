//! Working memory for a task. Each thread keeps its own, so it is warm in that core's cache.

use std::cell::RefCell;

use tenrec_core::memory::{Block, HOST};
use tenrec_core::{Buffer, Error, ErrorKind, Result};

use crate::simd::LINE_BYTES;

/// Larger requests go to the host allocator, which counts them and takes them back.
const KEPT_BYTES: usize = 1 << 20;
/// Smaller blocks would not start on a cache line.
const LEAST_BYTES: usize = 4096;

thread_local! {
    static SPARE: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

/// Bytes with arbitrary contents, aligned to a cache line.
pub struct Scratch {
    kept: Option<Block>,
    large: Option<Buffer>,
}

impl Scratch {
    #[inline(always)]
    pub fn new(bytes: usize) -> Result<Self> {
        if bytes == 0 { Ok(Self { kept: None, large: None }) } else { Self::allocate(bytes) }
    }

    fn allocate(bytes: usize) -> Result<Self> {
        if bytes > KEPT_BYTES {
            return Ok(Self { kept: None, large: Some(Buffer::host(bytes)?) });
        }
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|block| block.capacity >= bytes);
        let block = spare.or_else(|| zeroed(bytes.next_power_of_two().max(LEAST_BYTES)));
        let lacking = || Error::new(ErrorKind::OutOfMemory, "cannot allocate working memory");
        Ok(Self { kept: Some(block.ok_or_else(lacking)?), large: None })
    }

    pub fn address<T>(&mut self) -> *mut T {
        match (&self.kept, &self.large) {
            (Some(block), _) => block.address() as *mut T,
            (_, Some(buffer)) => buffer.address().cast(),
            _ => std::ptr::without_provenance_mut(LINE_BYTES),
        }
    }
}

/// Users take any bits for numbers, but memory that was never written has none.
fn zeroed(bytes: usize) -> Option<Block> {
    let block = Block::new(bytes)?;
    // SAFETY: the block is new, and has that many bytes.
    unsafe { (block.address() as *mut u8).write_bytes(0, bytes) };
    Some(block)
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(block) = self.kept.take() {
            SPARE.with_borrow_mut(|spare| spare.push(block));
        }
    }
}

/// Counts what a library allocates for itself against the memory limit, until it is dropped.
pub struct Allowance(usize);

impl Allowance {
    pub fn new(bytes: usize) -> Result<Self> {
        HOST.ledger.reserve(bytes).map(|()| Self(bytes))
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        HOST.ledger.release(self.0);
    }
}
