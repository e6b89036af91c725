//! Small blocks. A garbage collection frees many at once, which takes malloc off its quick path, so
//! each thread keeps a few of those.

use std::alloc::{Layout, alloc, dealloc};
use std::cell::RefCell;

/// Sizes are whole numbers of this.
const STEP: usize = 128;
const CLASSES: usize = 256;
const MOST_KEPT_BYTES: usize = 512 << 10;

thread_local! {
    static KEPT: RefCell<Kept> =
        const { RefCell::new(Kept { classes: [const { Vec::new() }; CLASSES], bytes: 0 }) };
}

struct Kept {
    classes: [Vec<*mut u8>; CLASSES],
    bytes: usize,
}

/// Null if there is no memory.
#[inline]
pub fn take(bytes: usize) -> *mut u8 {
    let class = class(bytes);
    let kept = |class| KEPT.try_with(|kept| kept.borrow_mut().pop(class)).ok()?;
    // SAFETY: the layout is never of size zero.
    class.and_then(kept).unwrap_or_else(|| unsafe { alloc(layout(class.map_or(bytes, size))) })
}

/// # Safety
/// The block came from [`take`] for as many bytes, and nothing refers to it.
#[inline]
pub unsafe fn give_back(block: *mut u8, bytes: usize) {
    let class = class(bytes);
    let keep = |class| KEPT.try_with(|kept| kept.borrow_mut().push(class, block)).ok();
    if class.and_then(keep).is_none() {
        // SAFETY: passed on from the caller.
        unsafe { dealloc(block, layout(class.map_or(bytes, size))) };
    }
}

fn class(bytes: usize) -> Option<usize> {
    Some(bytes.saturating_sub(1) / STEP).filter(|&class| class < CLASSES)
}

fn size(class: usize) -> usize {
    (class + 1) * STEP
}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 16).expect("a small size")
}

impl Kept {
    fn pop(&mut self, class: usize) -> Option<*mut u8> {
        self.classes[class].pop().inspect(|_| self.bytes -= size(class))
    }

    fn push(&mut self, class: usize, block: *mut u8) {
        // Sizes that are no longer asked for must not keep the room.
        if self.bytes + size(class) > MOST_KEPT_BYTES {
            self.clear();
        }
        self.classes[class].push(block);
        self.bytes += size(class);
    }

    fn clear(&mut self) {
        for (class, blocks) in self.classes.iter_mut().enumerate() {
            // SAFETY: each block was allocated with its class's layout, and was given back.
            blocks.drain(..).for_each(|block| unsafe { dealloc(block, layout(size(class))) });
        }
        self.bytes = 0;
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_reuses_blocks_and_keeps_a_bounded_amount() {
        let blocks: Vec<_> = (0..800).map(|i| (take(37 * i), 37 * i)).collect();
        for &(block, bytes) in &blocks {
            // SAFETY: each is given back once, with its own size.
            unsafe { give_back(block, bytes) };
            assert!(KEPT.with_borrow(|kept| kept.bytes) <= MOST_KEPT_BYTES);
        }
        let (last, bytes) = blocks[799];
        assert_eq!(take(bytes), last);
        // SAFETY: it has just been taken again.
        unsafe { give_back(last, bytes) };
    }
}
