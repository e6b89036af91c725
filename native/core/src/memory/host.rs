//! The host allocator: a ledger, and a bounded cache that spares new buffers their page faults.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::block::Block;
use super::{Ledger, Stats, heap, machine};
use crate::{Error, ErrorKind, Result};

/// Smaller blocks are recycled by the thread that frees them.
const CACHED_FROM: usize = 32 << 10;
const MAX_CACHED_BLOCKS: usize = 1024;
const MAX_CACHED_BYTES: usize = 1 << 30;
/// The cache may raise the footprint this far above the most that was ever active.
const HEADROOM: usize = 64 << 20;
/// The system is asked what it has left each time that this much has been taken from it.
const CHECKED_EVERY: usize = 32 << 20;
/// What must then be left for the rest of the process.
const RESERVE: usize = 2 * CHECKED_EVERY;
/// Smaller requests may come from a normal scheduler, which has no time to unmap other blocks.
const EVICTS_FROM: usize = 2 << 20;

pub static HOST: LazyLock<HostMemory> = LazyLock::new(|| HostMemory {
    ledger: Ledger::new(machine::total()),
    cache: Mutex::default(),
    unchecked: 0.into(),
});

pub struct HostMemory {
    pub ledger: Ledger,
    cache: Mutex<Cache>,
    unchecked: AtomicUsize,
}

/// Free blocks, oldest first.
#[derive(Default)]
struct Cache {
    blocks: VecDeque<(Instant, Block)>,
    bytes: usize,
}

/// A block in use.
pub struct Lease(ManuallyDrop<Block>);

impl Lease {
    pub fn address(&self) -> usize {
        self.0.address()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: the lease is being dropped, so the block is taken only once.
        HOST.recycle(unsafe { ManuallyDrop::take(&mut self.0) });
    }
}

impl HostMemory {
    pub(super) fn lease(&self, bytes: usize) -> Result<Lease> {
        let capacity = size_class(bytes);
        self.ledger.reserve(capacity)?;
        let block =
            if capacity < CACHED_FROM { Block::new(capacity) } else { self.large(capacity) };
        block.map(|block| Lease(ManuallyDrop::new(block))).ok_or_else(|| {
            self.ledger.release(capacity);
            let message = format!("cannot allocate {bytes} bytes: the system has too little left");
            Error::new(ErrorKind::OutOfMemory, message)
        })
    }

    fn large(&self, capacity: usize) -> Option<Block> {
        let mut cache = self.cache();
        // The newest block is the likeliest to be in the processor's cache still.
        if let Some(i) = cache.blocks.iter().rposition(|(_, block)| block.capacity == capacity) {
            cache.bytes -= capacity;
            return cache.blocks.remove(i).map(|(_, block)| block);
        }
        drop(cache);
        if capacity >= EVICTS_FROM {
            // Filling the headroom again takes no longer than this block will.
            let room = self.room().saturating_sub(if capacity < HEADROOM { 0 } else { HEADROOM });
            self.evict_while(|cache| cache.bytes > room);
        }
        let fresh = || self.system_has(capacity).then(|| Block::new(capacity)).flatten();
        fresh().or_else(|| {
            self.clear_cache();
            fresh()
        })
    }

    /// How much the cache may hold beside what is active.
    fn room(&self) -> usize {
        let Stats { active, peak, limit, .. } = self.ledger.stats(0);
        (peak + HEADROOM).min(limit).saturating_sub(active)
    }

    /// The kernel grants more than it has, and kills the process that then uses it.
    fn system_has(&self, bytes: usize) -> bool {
        if self.unchecked.fetch_add(bytes, Relaxed).saturating_add(bytes) < CHECKED_EVERY {
            return true;
        }
        let fits = machine::available().is_none_or(|left| left.saturating_sub(RESERVE) >= bytes);
        self.unchecked.store(if fits { 0 } else { CHECKED_EVERY }, Relaxed);
        fits
    }

    /// Unmapping a large block takes milliseconds and destructors run on the BEAM's schedulers,
    /// so this only queues it. [`HostMemory::trim`] enforces the bound on bytes.
    fn recycle(&self, block: Block) {
        self.ledger.release(block.capacity);
        if block.capacity >= CACHED_FROM {
            let mut cache = self.cache();
            if cache.blocks.len() < MAX_CACHED_BLOCKS || block.capacity > 1 << 20 {
                cache.bytes += block.capacity;
                cache.blocks.push_back((Instant::now(), block));
            }
        }
    }

    /// Frees blocks that went unused for `idle`, any beyond the cache's bound, and the small ones that
    /// no thread keeps.
    pub fn trim(&self, idle: Duration) {
        let bound = MAX_CACHED_BYTES.min(self.ledger.stats(0).limit / 8).min(self.room());
        self.evict_while(|cache| cache.bytes > bound || cache.blocks[0].0.elapsed() >= idle);
        heap::trim();
    }

    pub fn clear_cache(&self) {
        self.trim(Duration::ZERO);
    }

    fn evict_while(&self, condition: impl Fn(&Cache) -> bool) {
        loop {
            let mut cache = self.cache();
            if cache.blocks.is_empty() || !condition(&cache) {
                return;
            }
            let (_, oldest) = cache.blocks.pop_front().expect("a block");
            cache.bytes -= oldest.capacity;
            // Nobody should wait for the lock while the block is unmapped.
            drop(cache);
        }
    }

    pub fn stats(&self) -> Stats {
        self.ledger.stats(self.cache().bytes)
    }

    /// The limit that holds until it is changed.
    pub fn default_limit() -> usize {
        machine::total()
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Rounds up by at most a sixteenth, so that similar sizes share blocks.
fn size_class(bytes: usize) -> usize {
    if bytes < CACHED_FROM {
        return bytes;
    }
    bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 4)).unwrap_or(bytes)
}
