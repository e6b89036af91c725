//! Raw host memory from the system.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::heap;

/// From this size on, blocks are mapped, so that freeing one always returns it to the system.
const MAPPED: usize = 128 << 10;
/// Larger blocks than this start on a cache line.
const UNALIGNED: usize = 1024;
const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// Smaller blocks are cut from mappings of this size, so that they too lie in huge pages. Weights
/// stream much faster from those.
const REGION: usize = 64 << 20;

/// Mapped blocks start up to this far into their first page. Arrays that start alike, and are read
/// and written in step, would compete for the same places in the caches.
const STAGGER: usize = 4096;

/// What is left of the newest region. Addresses are handed out only once.
static UNUSED: Mutex<Range<usize>> = Mutex::new(0..0);

pub struct Block {
    start: usize,
    pub capacity: usize,
}

impl Block {
    pub fn new(capacity: usize) -> Option<Self> {
        let start = if capacity < MAPPED {
            Some(heap::take(heap_bytes(capacity)) as usize).filter(|&start| start != 0)?
        } else {
            let bytes = mapped_bytes(capacity);
            next_stagger() + if capacity < REGION / 4 { cut(bytes) } else { map(bytes) }?
        };
        Some(Self { start, capacity })
    }

    pub fn address(&self) -> usize {
        if self.capacity > UNALIGNED { self.start.next_multiple_of(LINE) } else { self.start }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: this undoes `new` with the same sizes, and nothing refers to the block any more.
        unsafe {
            if self.capacity < MAPPED {
                heap::give_back(self.start as *mut u8, heap_bytes(self.capacity));
            } else {
                let first = self.start / STAGGER * STAGGER;
                unmap(first..first + mapped_bytes(self.capacity));
            }
        }
    }
}

fn cut(bytes: usize) -> Option<usize> {
    let mut unused = UNUSED.lock().unwrap_or_else(PoisonError::into_inner);
    if unused.len() < bytes {
        let start = map(REGION)?;
        // SAFETY: these addresses were never handed out.
        unsafe { unmap(std::mem::replace(&mut unused, start..start + REGION)) };
    }
    unused.start += bytes;
    Some(unused.start - bytes)
}

/// New pages, from the start of a huge page.
fn map(bytes: usize) -> Option<usize> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let span = bytes.checked_add(HUGE_PAGE)?;
    // SAFETY: an anonymous mapping at an address of the kernel's choice harms nothing, and only
    // parts of that mapping are then given back or advised on.
    unsafe {
        let first = libc::mmap(std::ptr::null_mut(), span, access, flags, -1, 0);
        let first = (first != libc::MAP_FAILED).then_some(first as usize)?;
        let start = first.next_multiple_of(HUGE_PAGE);
        unmap(first..start);
        unmap(start + bytes..first + span);
        #[cfg(target_os = "linux")]
        libc::madvise(start as *mut _, bytes, libc::MADV_HUGEPAGE);
        Some(start)
    }
}

/// # Safety
/// The pages came from [`map`], and nothing refers to them.
unsafe fn unmap(pages: Range<usize>) {
    if !pages.is_empty() {
        // SAFETY: passed on from the caller.
        unsafe { libc::munmap(pages.start as *mut _, pages.len()) };
    }
}

/// A number of cache lines that is far from the last few.
fn next_stagger() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(17 * LINE, Relaxed) % STAGGER
}

fn mapped_bytes(capacity: usize) -> usize {
    let bytes = capacity.saturating_add(STAGGER);
    // SAFETY: this only reads a setting.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    bytes.checked_next_multiple_of(page).unwrap_or(bytes)
}

/// With room to start on a cache line. Asking malloc for that would take its slow path.
fn heap_bytes(capacity: usize) -> usize {
    if capacity > UNALIGNED { capacity + LINE } else { capacity }
}
