//! One GPU. It is opened at first use and stays open, as its primary context does.

use std::ffi::CStr;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cudarc::driver::sys::{CUcontext, CUdevice, CUdevice_attribute};
use once_cell::sync::OnceCell;
use tenrec_core::memory::{Ledger, Stats};
use tenrec_core::{DeviceId, Result};

use crate::compiler::Kernels;
use crate::driver::{Handle, cu, failure, with_large_stack};
use crate::faults::Page;
use crate::libraries;
use crate::memory::Pool;
use crate::stream::{Queue, Stream};

/// The oldest compute capability whose features the kernels use.
const OLDEST_CAPABILITY: i32 = 70;

#[derive(Debug)]
pub struct Description {
    pub name: String,
    /// In bytes.
    pub memory: usize,
    /// The compute capability without its dot: 90 for 9.0.
    pub capability: i32,
    pub(crate) multiprocessors: usize,
    /// The bytes of its last-level cache.
    pub(crate) cache: usize,
    has_pools: bool,
    device: CUdevice,
    opened: OnceCell<Gpu>,
}

static ALL: OnceCell<Vec<Description>> = OnceCell::new();

/// Every GPU, by ordinal, or why CUDA cannot be used. This takes no GPU memory.
pub fn describe() -> Result<&'static [Description]> {
    libraries::load()?;
    let all = ALL.get_or_try_init(|| {
        let mut count = 0;
        // SAFETY: the driver is loaded.
        unsafe { cu!(cuDeviceGetCount(&mut count)) }?;
        (0..count).map(Description::query).collect()
    });
    all.map(Vec::as_slice)
}

/// The GPUs that anything has used so far. This does not load CUDA.
pub fn opened() -> impl Iterator<Item = &'static Gpu> {
    ALL.get().into_iter().flatten().filter_map(|description| description.opened.get())
}

impl Description {
    fn query(ordinal: i32) -> Result<Self> {
        use CUdevice_attribute::*;
        let (mut device, mut memory, mut name) = (0, 0, [0u8; 256]);
        // SAFETY: the driver is loaded, and the name's last byte stays zero.
        unsafe {
            cu!(cuDeviceGet(&mut device, ordinal))?;
            cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
            cu!(cuDeviceTotalMem_v2(&mut memory, device))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: as above.
            unsafe { cu!(cuDeviceGetAttribute(&mut value, which, device)) }.map(|()| value)
        };
        Ok(Self {
            name: CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            memory,
            capability: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            cache: attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
            has_pools: attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? != 0,
            device,
            opened: OnceCell::new(),
        })
    }

    /// Why Tenrec cannot run on this GPU, if it cannot.
    pub fn check_usable(&self) -> Result<()> {
        let Self { name, capability, .. } = self;
        if *capability < OLDEST_CAPABILITY {
            let (major, minor) = (capability / 10, capability % 10);
            return Err(failure(format!(
                "{name} has compute capability {major}.{minor}, and 7.0 is needed"
            )));
        }
        if !self.has_pools {
            return Err(failure(format!("the driver offers no memory pools for {name}")));
        }
        crate::compiler::check_target(*capability, name)
    }
}

pub struct Gpu {
    pub id: DeviceId,
    pub description: &'static Description,
    pub(crate) pool: Pool,
    pub(crate) kernels: Kernels,
    pub(crate) idle_queues: Mutex<Vec<&'static Queue>>,
    pub(crate) idle_pages: Mutex<Vec<Page>>,
    /// Each call that may wait holds a clone.
    pub(crate) slow_calls: Arc<()>,
    context: Handle<CUcontext>,
    default_stream: OnceCell<Stream>,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        let all = describe()?;
        let description = all.get(ordinal).ok_or_else(|| {
            failure(format!(
                "there is no device {}: CUDA finds {} GPUs",
                DeviceId::Cuda(ordinal),
                all.len()
            ))
        })?;
        description.opened.get_or_try_init(|| with_large_stack(|| Self::new(ordinal, description)))
    }

    fn new(ordinal: usize, description: &'static Description) -> Result<Self> {
        description.check_usable()?;
        let mut context = ptr::null_mut();
        // SAFETY: the device is the driver's own, and its context is never released.
        unsafe {
            cu!(cuDevicePrimaryCtxRetain(&mut context, description.device))?;
            cu!(cuCtxSetCurrent(context))?;
        }
        Ok(Self {
            id: DeviceId::Cuda(ordinal),
            description,
            pool: Pool::new(ordinal, description.memory)?,
            kernels: Kernels::new(description.capability)?,
            idle_queues: Mutex::default(),
            idle_pages: Mutex::default(),
            slow_calls: Arc::default(),
            context: Handle(context),
            default_stream: OnceCell::new(),
        })
    }

    /// Makes this the calling thread's GPU. BEAM calls hop between threads, so each starts with this.
    pub(crate) fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { cu!(cuCtxSetCurrent(self.context.0)) }
    }

    pub(crate) fn has_slow_calls(&self) -> bool {
        Arc::strong_count(&self.slow_calls) > 1
    }

    pub fn default_stream(&'static self) -> Result<&'static Stream> {
        self.default_stream.get_or_try_init(|| Stream::new(self))
    }

    pub fn ledger(&self) -> &Ledger {
        &self.pool.ledger
    }

    pub fn memory_stats(&self) -> Stats {
        self.pool.stats()
    }

    /// Waits for all work, then gives the driver back the memory that no array holds.
    pub fn clear_cache(&self) -> Result<()> {
        self.trim(Duration::ZERO)
    }

    /// Frees what arrays have let go of, or clears the cache if none has for `idle`. An idle GPU
    /// gets no calls from this.
    pub fn trim(&self, idle: Duration) -> Result<()> {
        let clear = idle.is_zero() || !self.pool.has_dropped() && self.pool.is_stale(idle);
        if !clear && !self.pool.has_dropped() {
            return Ok(());
        }
        let _slow = self.slow_calls.clone();
        self.bind()?;
        if clear { self.pool.clear_cache() } else { self.pool.free_dropped() }
    }

    /// How many distinct kernels are loaded.
    pub fn kernel_count(&self) -> usize {
        self.kernels.count()
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gpu({})", self.id)
    }
}

/// No lock in this crate guards data that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
