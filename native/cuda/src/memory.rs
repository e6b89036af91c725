//! Device memory, from a stream-ordered pool that starts empty, and the order of its uses.

use std::mem;
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::sys::{
    CUmemAllocationHandleType, CUmemAllocationType, CUmemLocation, CUmemLocationType,
    CUmemPool_attribute, CUmemPoolProps, CUmemoryPool,
};
use smallvec::SmallVec;
use tenrec_core::memory::{Ledger, Stats};
use tenrec_core::{Buffer, Error, ErrorKind, Result};

use crate::Gpu;
use crate::driver::{Handle, cu};
use crate::gpu::lock;
use crate::stream::Queue;

/// Buffers are padded to the widest access, so that kernels may read a last, short group whole.
pub const WIDEST_ACCESS: usize = 16;

pub struct Pool {
    pub ledger: Ledger,
    handle: Handle<CUmemoryPool>,
    /// Destructors run on the BEAM's schedulers, so they leave the driver's work to the next call.
    dropped: Mutex<Vec<(u64, Users)>>,
}

/// The streams that may still be using an allocation.
#[derive(Clone)]
struct Users {
    writer: &'static Queue,
    /// Other streams, each of which has waited for the writer.
    readers: SmallVec<[&'static Queue; 2]>,
}

/// The owner of a buffer.
struct Allocation {
    pool: &'static Pool,
    address: u64,
    bytes: usize,
    users: Mutex<Users>,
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
        Ok(Self { ledger: Ledger::new(limit), handle: Handle(handle), dropped: Mutex::default() })
    }

    fn take(&self, bytes: usize, queue: &Queue) -> Result<u64> {
        let mut address = 0;
        // SAFETY: pools and streams are never destroyed.
        let mut ask = || unsafe {
            cu!(cuMemAllocFromPoolAsync(&mut address, bytes, self.handle.0, queue.raw()))
        };
        self.free_dropped()?;
        let outcome = match ask() {
            // Other streams may be about to free what is needed.
            Err(error) if error.kind == ErrorKind::OutOfMemory => {
                self.clear_cache().and_then(|()| ask())
            }
            outcome => outcome,
        };
        outcome.map(|()| address).map_err(|error| match error.kind {
            ErrorKind::OutOfMemory => {
                let held = self.ledger.stats(0).active - bytes;
                Error::new(error.kind, format!("cannot allocate {bytes} bytes: the GPU is full, and arrays hold {held} bytes"))
            }
            _ => error,
        })
    }

    fn free_dropped(&self) -> Result<()> {
        let dropped = mem::take(&mut *lock(&self.dropped));
        dropped.into_iter().try_for_each(|(address, Users { writer, readers })| {
            readers.iter().try_for_each(|reader| writer.follow(reader))?;
            // SAFETY: no array refers to the memory, and this stream now follows all that used it.
            unsafe { cu!(cuMemFreeAsync(address, writer.raw())) }
        })
    }

    pub fn clear_cache(&self) -> Result<()> {
        self.free_dropped()?;
        // SAFETY: the pool is never destroyed, and trimming spares memory in use.
        unsafe {
            cu!(cuCtxSynchronize())?;
            cu!(cuMemPoolTrimTo(self.handle.0, 0))
        }
    }

    pub fn stats(&self) -> Result<Stats> {
        let (attribute, mut reserved) =
            (CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 0u64);
        // SAFETY: this attribute is a u64.
        unsafe {
            cu!(cuMemPoolGetAttribute(self.handle.0, attribute, (&raw mut reserved).cast()))
        }?;
        let stats = self.ledger.stats(0);
        Ok(Stats { cached: (reserved as usize).saturating_sub(stats.active), ..stats })
    }
}

/// Memory that work queued on `queue` from now on may use.
pub fn allocate(gpu: &'static Gpu, queue: &'static Queue, wanted: usize) -> Result<Buffer> {
    let (pool, bytes) = (&gpu.pool, wanted.max(1).next_multiple_of(WIDEST_ACCESS));
    pool.ledger.reserve(bytes)?;
    let address = pool.take(bytes, queue).inspect_err(|_| pool.ledger.release(bytes))?;
    let users = Mutex::new(Users { writer: queue, readers: SmallVec::new() });
    // SAFETY: the memory is freed only after the allocation is dropped.
    Ok(unsafe {
        Buffer::on_device(
            gpu.id,
            address as usize,
            wanted,
            Box::new(Allocation { pool, address, bytes, users }),
        )
    })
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
    let mut users = lock(&buffer.owner::<Allocation>().expect("results are on the device").users);
    users.readers.iter().chain([&users.writer]).try_for_each(|user| queue.follow(user))?;
    *users = Users { writer: queue, readers: SmallVec::new() };
    Ok(())
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let users = lock(&self.users).clone();
        lock(&self.pool.dropped).push((self.address, users));
        self.pool.ledger.release(self.bytes);
    }
}
