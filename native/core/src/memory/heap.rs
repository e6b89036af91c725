//! Small blocks. A garbage collection frees many at once, which takes malloc off its quick path and
//! has it give pages back that are wanted again at once. So each thread keeps a few of those blocks,
//! and leaves the rest where any thread can take them.

use std::alloc::{Layout, alloc, dealloc};
use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

/// Sizes are whole numbers of this.
const STEP: usize = 128;
const CLASSES: usize = 256;
const MOST_KEPT_BYTES: usize = 512 << 10;
/// What a process lets pile up between collections, and some more.
const MOST_SPARE_BYTES: usize = 10 << 20;
/// Spare blocks are taken so many at a time.
const REFILL: usize = 8;

thread_local! {
    static KEPT: RefCell<Kept> = const { RefCell::new(Kept::new()) };
}

/// A thread that finds it locked turns to malloc.
static SPARE: Mutex<Kept> = Mutex::new(Kept::new());

struct Kept {
    classes: [Vec<*mut u8>; CLASSES],
    bytes: usize,
}

// SAFETY: the blocks are free, and any thread may give them to the allocator.
unsafe impl Send for Kept {}

/// Null if there is no memory.
#[inline]
pub fn take(bytes: usize) -> *mut u8 {
    let class = class(bytes);
    let kept = |class| KEPT.try_with(|kept| kept.borrow_mut().take(class)).ok()?;
    // SAFETY: the layout is never of size zero.
    class.and_then(kept).unwrap_or_else(|| unsafe { alloc(layout(class.map_or(bytes, size))) })
}

/// # Safety
/// The block came from [`take`] for as many bytes, and nothing refers to it.
#[inline]
pub unsafe fn give_back(block: *mut u8, bytes: usize) {
    let class = class(bytes);
    let keep = |class| KEPT.try_with(|kept| kept.borrow_mut().keep(class, block)).ok();
    if class.and_then(keep).is_none() {
        // SAFETY: passed on from the caller.
        unsafe { dealloc(block, layout(class.map_or(bytes, size))) };
    }
}

/// Frees the blocks that no thread keeps.
pub fn trim() {
    let spare = || SPARE.lock().unwrap_or_else(PoisonError::into_inner);
    let _freed_unlocked = std::mem::replace(&mut *spare(), Kept::new());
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
    const fn new() -> Self {
        Self { classes: [const { Vec::new() }; CLASSES], bytes: 0 }
    }

    #[inline]
    fn take(&mut self, class: usize) -> Option<*mut u8> {
        if self.classes[class].is_empty() {
            self.refill(class);
        }
        self.classes[class].pop().inspect(|_| self.bytes -= size(class))
    }

    #[inline]
    fn keep(&mut self, class: usize, block: *mut u8) {
        // Sizes that are no longer asked for must not keep the room.
        if self.bytes + size(class) > MOST_KEPT_BYTES {
            self.spill();
        }
        self.classes[class].push(block);
        self.bytes += size(class);
    }

    fn refill(&mut self, class: usize) {
        let room = (MOST_KEPT_BYTES - self.bytes) / size(class);
        if let Ok(mut spare) = SPARE.try_lock() {
            spare.pass(class, REFILL.min(room + 1), self);
        }
    }

    fn spill(&mut self) {
        if let Ok(mut spare) = SPARE.try_lock()
            && spare.bytes + self.bytes <= MOST_SPARE_BYTES
        {
            (0..CLASSES).for_each(|class| self.pass(class, usize::MAX, &mut spare));
        }
        self.clear();
    }

    /// Hands over the newest blocks of a class, up to `most`.
    fn pass(&mut self, class: usize, most: usize, to: &mut Self) {
        let blocks = &mut self.classes[class];
        let count = blocks.len().min(most);
        to.classes[class].extend(blocks.drain(blocks.len() - count..));
        self.bytes -= count * size(class);
        to.bytes += count * size(class);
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
            assert!(SPARE.lock().unwrap().bytes <= MOST_SPARE_BYTES);
        }
        let (last, bytes) = blocks[799];
        assert_eq!(take(bytes), last);
        // SAFETY: it has just been taken again.
        unsafe { give_back(last, bytes) };
    }

    #[test]
    fn no_block_is_in_use_twice() {
        let churn = |mark: u8| {
            for bytes in [30_000, 900, 30_000, 14_000] {
                let blocks: Vec<_> = (0..200).map(|_| take(bytes).cast::<[u8; 2]>()).collect();
                // SAFETY: each block is this thread's until it is given back, once.
                unsafe {
                    (0..).zip(&blocks).for_each(|(i, block)| block.write([mark, i]));
                    for (i, block) in (0..).zip(blocks) {
                        assert_eq!(block.read(), [mark, i]);
                        give_back(block.cast(), bytes);
                    }
                }
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|mark| _ = scope.spawn(move || churn(mark))));
    }
}
