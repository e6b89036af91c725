//! Raw host memory from the system.

use std::alloc::{Layout, alloc, dealloc};

/// From this size on, blocks are mapped, so that freeing one always returns it to the system.
const MAPPED: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;

pub struct Block {
    start: usize,
    pub capacity: usize,
}

impl Block {
    pub fn new(capacity: usize) -> Option<Self> {
        let start = if capacity < MAPPED {
            // SAFETY: the layout is never of size zero.
            Some(unsafe { alloc(heap_layout(capacity)) }).filter(|start| !start.is_null())?
        } else {
            let (access, flags) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: an anonymous mapping at an address of the kernel's choice harms nothing.
            let start = unsafe { libc::mmap(std::ptr::null_mut(), span(capacity), access, flags, -1, 0) };
            (start != libc::MAP_FAILED).then_some(start.cast())?
        };
        let block = Self { start: start as usize, capacity };
        #[cfg(target_os = "linux")]
        if capacity >= HUGE_PAGE {
            // SAFETY: the range is inside the mapping, and the advice changes no contents.
            unsafe { libc::madvise(block.address() as *mut _, capacity, libc::MADV_HUGEPAGE) };
        }
        Some(block)
    }

    pub fn address(&self) -> usize {
        if self.capacity < HUGE_PAGE { self.start } else { self.start.next_multiple_of(HUGE_PAGE) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: this undoes `new` with the same sizes, and nothing refers to the block any more.
        unsafe {
            if self.capacity < MAPPED {
                dealloc(self.start as *mut u8, heap_layout(self.capacity));
            } else {
                libc::munmap(self.start as *mut _, span(self.capacity));
            }
        }
    }
}

/// Includes room to align to a huge page. That room is never touched, so it is never resident.
fn span(capacity: usize) -> usize {
    if capacity < HUGE_PAGE { capacity } else { capacity + HUGE_PAGE }
}

fn heap_layout(capacity: usize) -> Layout {
    // Aligning to a cache line takes malloc's slow path, which tiny arrays would notice.
    let align = if capacity <= 1024 { 16 } else { 64 };
    Layout::from_size_align(capacity.max(1), align).expect("a small size")
}
