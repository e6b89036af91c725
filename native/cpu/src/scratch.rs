//! Working memory for a task. Each thread keeps its own, so it is warm in that core's cache.

use std::cell::RefCell;

use tenrec_core::memory::HOST;
use tenrec_core::{Buffer, Result};

/// Larger requests go to the host allocator, which counts them and takes them back.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "only read through pointers")] [u8; 64]);

thread_local! {
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// Bytes with arbitrary contents, aligned to a cache line.
pub struct Scratch {
    lines: Vec<Line>,
    large: Option<Buffer>,
}

impl Scratch {
    pub fn new(bytes: usize) -> Result<Self> {
        if bytes == 0 || bytes > KEPT_BYTES {
            return Ok(Self {
                lines: Vec::new(),
                large: (bytes > 0).then(|| Buffer::host(bytes)).transpose()?,
            });
        }
        let mut lines = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if lines.len() * size_of::<Line>() < bytes {
            lines = vec![Line([0; 64]); bytes.div_ceil(size_of::<Line>())];
        }
        Ok(Self { lines, large: None })
    }

    pub fn address<T>(&mut self) -> *mut T {
        self.large.as_ref().map_or(self.lines.as_mut_ptr().cast(), |buffer| buffer.address().cast())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.lines.is_empty() {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.lines)));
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
