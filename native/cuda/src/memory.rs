//! Device memory, from a stream-ordered pool that starts empty, and the order of its uses.

use std::mem;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{
    CUmemAllocationHandleType, CUmemAllocationType, CUmemLocation, CUmemLocationType,
    CUmemPool_attribute, CUmemPoolProps, CUmemoryPool,
};
use smallvec::SmallVec;
use tenrec_core::memory::{Ledger, Stats};
use tenrec_core::{Buffer, Error, ErrorKind, Result};

use crate::Call;
use crate::checked::Checks;
use crate::driver::{Handle, cu};
use crate::gpu::lock;
use crate::spares::{Block, Spares};
use crate::stream::Queue;

/// Buffers are padded to the widest access, so that kernels may read a last, short group whole.
pub const WIDEST_ACCESS: usize = 16;

pub struct Pool {
    pub ledger: Ledger,
    handle: Handle<CUmemoryPool>,
    /// Destructors run on the BEAM's schedulers, so they leave the driver's work to a later call.
    dropped: Mutex<Vec<(u64, Users)>>,
    spares: Mutex<Spares>,
    /// What the driver had set aside when last asked. Asking may wait for other threads.
    reserved: AtomicUsize,
    /// When memory was last freed, unless the cache was cleared since.
    last_freed: Mutex<Option<Instant>>,
}

/// The streams that may still be using an allocation.
#[derive(Clone)]
struct Users {
    writer: &'static Queue,
    /// Other streams, each of which has waited for the writer.
    readers: SmallVec<[&'static Queue; 2]>,
}

impl Users {
    fn only(writer: &'static Queue) -> Self {
        Self { writer, readers: SmallVec::new() }
    }
}

/// The owner of a buffer.
struct Allocation {
    pool: &'static Pool,
    address: u64,
    bytes: usize,
    users: Mutex<Users>,
    checks: Mutex<Checks>,
}

impl Pool {
    pub fn new(ordinal: usize, limit: usize) -> Result<Self> {
        let properties = CUmemPoolProps {
            allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: CUmemLocation {
                type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: ordinal as i32,
            },
            win32SecurityAttributes: ptr::null_mut(),
            maxSize: 0,
            usage: 0,
            reserved: [0; _],
        };
        // By default the pool would give its free memory back at every synchronisation.
        let (threshold, mut kept) =
            (CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        let mut handle = ptr::null_mut();
        // SAFETY: the pointers are to live values, and this attribute is a u64.
        unsafe {
            cu!(cuMemPoolCreate(&mut handle, &properties))?;
            cu!(cuMemPoolSetAttribute(handle, threshold, (&raw mut kept).cast()))?;
        }
        Ok(Self {
            ledger: Ledger::new(limit),
            handle: Handle(handle),
            dropped: Mutex::default(),
            spares: Mutex::default(),
            reserved: 0.into(),
            last_freed: Mutex::default(),
        })
    }

    fn take(&self, call: &Call, bytes: usize) -> Result<u64> {
        let (mut address, queue) = (0, call.stream.queue);
        // Another thread's long call may be holding the driver's locks.
        if call.stream.gpu.has_slow_calls() {
            call.may_wait()?;
        }
        let mut spares = lock(&self.spares);
        if let Some(address) = spares.take(queue, bytes) {
            return Ok(address);
        }
        let (kept, overfull) = (spares.bytes(), spares.is_overfull());
        drop(spares);
        // Growing maps memory.
        if overfull || self.ledger.stats(0).active + kept > self.reserved.load(Relaxed) {
            call.may_wait()?;
        }
        if overfull {
            self.drop_spares();
        }
        // SAFETY: pools and streams are never destroyed.
        let mut ask = || unsafe {
            cu!(cuMemAllocFromPoolAsync(&mut address, bytes, self.handle.0, queue.unflushed()))
        };
        self.free_dropped()?;
        let outcome = match ask() {
            // Other streams may be about to free what is needed.
            Err(error) if error.kind == ErrorKind::OutOfMemory => {
                call.may_wait().and_then(|()| self.clear_cache()).and_then(|()| ask())
            }
            outcome => outcome,
        };
        let measure = |()| if call.options.may_wait { self.measure() } else { Ok(()) };
        outcome.and_then(measure).map(|()| address).map_err(|error| match error.kind {
            ErrorKind::OutOfMemory => {
                let held = self.ledger.stats(0).active - bytes;
                Error::new(error.kind, format!("cannot allocate {bytes} bytes: the GPU is full, and arrays hold {held} bytes"))
            }
            _ => error,
        })
    }

    fn drop_spares(&self) {
        let blocks = mem::take(&mut *lock(&self.spares)).into_blocks();
        lock(&self.dropped).extend(blocks.map(|block| (block.address, Users::only(block.queue))));
    }

    pub fn free_dropped(&self) -> Result<()> {
        let dropped = mem::take(&mut *lock(&self.dropped));
        dropped.into_iter().try_for_each(|(address, Users { writer, readers })| {
            readers.iter().try_for_each(|reader| writer.follow(reader))?;
            // SAFETY: no array refers to the memory, and this stream now follows all that used it.
            unsafe { cu!(cuMemFreeAsync(address, writer.flushed()?)) }
        })
    }

    pub fn clear_cache(&self) -> Result<()> {
        self.drop_spares();
        self.free_dropped()?;
        *lock(&self.last_freed) = None;
        // SAFETY: the pool is never destroyed, and trimming spares memory in use.
        unsafe {
            cu!(cuCtxSynchronize())?;
            cu!(cuMemPoolTrimTo(self.handle.0, 0))?;
        }
        self.measure()
    }

    /// Whether nothing has entered the cache for `idle`, since it was last cleared.
    pub fn is_stale(&self, idle: Duration) -> bool {
        lock(&self.last_freed).is_some_and(|freed| freed.elapsed() >= idle)
    }

    pub fn has_dropped(&self) -> bool {
        !lock(&self.dropped).is_empty()
    }

    fn measure(&self) -> Result<()> {
        let (attribute, mut reserved) =
            (CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 0u64);
        // SAFETY: this attribute is a u64.
        unsafe {
            cu!(cuMemPoolGetAttribute(self.handle.0, attribute, (&raw mut reserved).cast()))
        }?;
        self.reserved.store(reserved as usize, Relaxed);
        Ok(())
    }

    pub fn stats(&self) -> Stats {
        let stats = self.ledger.stats(0);
        Stats { cached: self.reserved.load(Relaxed).saturating_sub(stats.active), ..stats }
    }
}

/// Memory that work queued on the call's stream from now on may use.
pub fn allocate(call: &Call, wanted: usize) -> Result<Buffer> {
    let (gpu, bytes) = (call.stream.gpu, wanted.max(1).next_multiple_of(WIDEST_ACCESS));
    let pool = &gpu.pool;
    pool.ledger.reserve(bytes)?;
    let address = pool.take(call, bytes).inspect_err(|_| pool.ledger.release(bytes))?;
    let users = Mutex::new(Users::only(call.stream.queue));
    let owner = Box::new(Allocation { pool, address, bytes, users, checks: Mutex::default() });
    // SAFETY: the memory is freed only after its owner is dropped.
    Ok(unsafe { Buffer::on_device(gpu.id, address as usize, wanted, owner) })
}

/// Orders `queue` after whatever wrote `buffer`. Host buffers need nothing.
pub fn before_reading(buffer: &Buffer, queue: &'static Queue) -> Result<()> {
    let Some(allocation) = buffer.owner::<Allocation>() else { return Ok(()) };
    let mut users = lock(&allocation.users);
    if users.writer != queue && !users.readers.contains(&queue) {
        queue.follow(users.writer)?;
        users.readers.push(queue);
    }
    Ok(())
}

/// Orders `queue` after every earlier use of `buffer`.
pub fn before_writing(buffer: &Buffer, queue: &'static Queue) -> Result<()> {
    let allocation = buffer.owner::<Allocation>().expect("results are on the device");
    *lock(&allocation.checks) = Checks::default();
    let mut users = lock(&allocation.users);
    users.readers.iter().chain([&users.writer]).try_for_each(|user| queue.follow(user))?;
    *users = Users::only(queue);
    Ok(())
}

/// `None` for a host buffer.
pub fn with_checks<T>(buffer: &Buffer, work: impl FnOnce(&mut Checks) -> T) -> Option<T> {
    Some(work(&mut lock(&buffer.owner::<Allocation>()?.checks)))
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Self { pool, address, bytes, .. } = *self;
        let users = lock(&self.users).clone();
        if users.readers.is_empty() && Spares::suits(bytes) {
            lock(&pool.spares).keep(Block { address, bytes, queue: users.writer });
        } else {
            lock(&pool.dropped).push((address, users));
        }
        *lock(&pool.last_freed) = Some(Instant::now());
        pool.ledger.release(bytes);
    }
}
