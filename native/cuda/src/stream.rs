//! Streams: ordered queues of work on a GPU.

use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::{self, CUevent, CUevent_flags, CUresult, CUstream, CUstream_flags};
use tenrec_core::{DeviceId, Result};

use crate::Gpu;
use crate::batch::{Batch, Site};
use crate::blas::Blas;
use crate::command::Command;
use crate::driver::{Handle, cu};
use crate::gpu::lock;
use crate::replay::Replays;

/// About twice this many launches are at most unfinished. The driver's own queue holds about 1024,
/// and a launch blocks when that is full.
const LAP: usize = 256;

/// The right to queue work. Arrays may be used on any stream of their GPU.
pub struct Stream {
    pub(crate) gpu: &'static Gpu,
    pub(crate) queue: &'static Queue,
}

/// The driver's side of a stream. Destroying one could wait for the GPU, which a destructor must
/// not, so they are kept for reuse.
pub struct Queue {
    stream: Handle<CUstream>,
    tail: Event,
    launches: AtomicUsize,
    lap_start: Event,
    pub batch: Mutex<Batch>,
    pub blas: Mutex<Option<Blas>>,
}

/// A point in a stream.
pub struct Event(Handle<CUevent>);

impl Stream {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        gpu.bind()?;
        let idle = lock(&gpu.idle_queues).pop();
        Ok(Self { gpu, queue: idle.map_or_else(Queue::create, Ok)? })
    }

    pub fn device(&self) -> DeviceId {
        self.gpu.id
    }

    /// How many CUDA graphs have been launched on it.
    pub fn replays(&self) -> usize {
        lock(&self.queue.batch).replays.launched
    }

    /// Waits for all the work queued so far.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu.bind()?;
        self.queue.synchronize()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        lock(&self.gpu.idle_queues).push(self.queue);
    }
}

impl Queue {
    fn create() -> Result<&'static Self> {
        let (mut stream, tail, lap_start) = (ptr::null_mut(), Event::new()?, Event::new()?);
        // SAFETY: the pointer is to a live handle.
        unsafe { cu!(cuStreamCreate(&mut stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32)) }?;
        Ok(Box::leak(Box::new(Self {
            stream: Handle(stream),
            tail,
            launches: 0.into(),
            lap_start,
            batch: Mutex::default(),
            blas: Mutex::default(),
        })))
    }

    /// For work that may pass the launches that are held back.
    pub fn unflushed(&self) -> CUstream {
        self.stream.0
    }

    /// For work that must follow all that was asked for so far.
    pub fn flushed(&self) -> Result<CUstream> {
        lock(&self.batch).flush(self.stream.0).map(|()| self.stream.0)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: streams are never destroyed.
        unsafe { cu!(cuStreamSynchronize(self.flushed()?)) }
    }

    /// Launches a kernel, or holds it back if it comes from the `site` of a program.
    pub fn submit(
        &self,
        command: Command,
        site: Option<Site>,
        may_wait: impl Fn() -> Result<()>,
    ) -> Result<()> {
        if !site.is_some_and(|site| lock(&self.batch).continues_at(site)) {
            self.make_way(may_wait)?;
        }
        self.launches.fetch_add(1, Relaxed);
        match site {
            Some(site) => lock(&self.batch).hold(site, command),
            None => command.launch(self.stream.0)?,
        }
        Ok(())
    }

    /// The same for a library's launch, which `work` makes.
    pub fn submit_by(
        &self,
        may_wait: impl Fn() -> Result<()>,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.make_way(may_wait)?;
        self.launches.fetch_add(1, Relaxed);
        work()
    }

    /// Flushes, builds graphs, and keeps the host from running too far ahead of the GPU.
    fn make_way(&self, may_wait: impl Fn() -> Result<()>) -> Result<()> {
        self.flushed()?;
        if lock(&self.batch).replays.are_due() {
            may_wait()?;
            Replays::build(&self.batch);
        }
        if self.launches.load(Relaxed) >= LAP {
            if !self.lap_start.has_passed() {
                may_wait()?;
                self.lap_start.wait()?;
            }
            self.launches.store(0, Relaxed);
            self.lap_start.record(self)?;
        }
        Ok(())
    }

    /// Makes later work here wait for all that `other` holds now.
    pub fn follow(&self, other: &Queue) -> Result<()> {
        if self == other {
            return Ok(());
        }
        // If another thread records the event again meanwhile, this only waits for more.
        other.tail.record(other)?;
        // SAFETY: streams and events are never destroyed.
        unsafe { cu!(cuStreamWaitEvent(self.flushed()?, other.tail.0.0, 0)) }
    }
}

impl PartialEq for Queue {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

impl Event {
    pub fn new() -> Result<Self> {
        let mut event = ptr::null_mut();
        // SAFETY: the pointer is to a live handle.
        unsafe { cu!(cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) }?;
        Ok(Self(Handle(event)))
    }

    pub fn record(&self, queue: &Queue) -> Result<()> {
        // SAFETY: streams and events are never destroyed.
        unsafe { cu!(cuEventRecord(self.0.0, queue.flushed()?)) }
    }

    fn has_passed(&self) -> bool {
        // SAFETY: events are never destroyed.
        unsafe { sys::cuEventQuery(self.0.0) == CUresult::CUDA_SUCCESS }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: events are never destroyed.
        unsafe { cu!(cuEventSynchronize(self.0.0)) }
    }
}
