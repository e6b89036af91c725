//! Errors that kernels find in values, such as an index out of range.
//!
//! Each launch that can fail gets a slot to report in. Its call later waits for the last such
//! launch, and for nothing queued after it, so the error reaches the process that caused it while
//! the rest of the work stays asynchronous.

use std::ptr;

use cudarc::driver::sys::CU_MEMHOSTALLOC_DEVICEMAP;
use tenrec_core::{Error, Result};

use crate::checked::Verdict;
use crate::driver::{Handle, cu};
use crate::gpu::lock;
use crate::stream::{Event, Queue, Stream};

const SLOTS: usize = 256;
/// The site, the value's low half and its high half, each under the order of the fault.
type Words = [u64; 3];
const PAGE_BYTES: usize = SLOTS * size_of::<Words>();

/// Makes the error from the number of the site that failed and the bits of the value at fault.
pub type Explanation = Box<dyn Fn(usize, u64) -> Error + Send>;

/// Where a kernel reports. Null for a launch that cannot fail.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub words: u64,
    pub raised: u64,
}

/// Clean slots, used by one call at a time and never freed.
pub struct Page {
    words: u64,
    /// Pinned host memory that a failing kernel sets, which spares good runs a copy.
    raised: Handle<*mut u32>,
    raised_on_device: u64,
    last_launch: Event,
}

/// One call's launches that may have failed.
#[derive(Default)]
pub struct Pending {
    page: Option<Page>,
    explanations: Vec<Explanation>,
    /// Passed if none of the launches fails.
    verdict: Option<Verdict>,
    /// The stream's failed flushes before the first of these launches.
    failures: usize,
}

impl Page {
    fn new(queue: &Queue) -> Result<Self> {
        let (mut words, mut raised, mut raised_on_device) = (0, ptr::null_mut(), 0);
        // SAFETY: the pointers are to live values.
        unsafe {
            cu!(cuMemAlloc_v2(&mut words, PAGE_BYTES))?;
            cu!(cuMemHostAlloc(&mut raised, size_of::<u32>(), CU_MEMHOSTALLOC_DEVICEMAP))?;
            cu!(cuMemHostGetDevicePointer_v2(&mut raised_on_device, raised, 0))?;
        }
        let page = Self {
            words,
            raised: Handle(raised.cast()),
            raised_on_device,
            last_launch: Event::new()?,
        };
        page.clean(queue).map(|()| page)
    }

    fn clean(&self, queue: &Queue) -> Result<()> {
        // SAFETY: both are the page's own memory, and no kernel that uses them is running.
        unsafe {
            self.raised.0.write_volatile(0);
            cu!(cuMemsetD8Async(self.words, 0xFF, PAGE_BYTES, queue.flushed()?))?;
        }
        queue.synchronize()
    }

    /// The first slot that was written, with its site and value. Leaves the page clean.
    fn first_fault(&self, queue: &Queue) -> Result<Option<(usize, usize, u64)>> {
        self.last_launch.wait()?;
        // SAFETY: the memory is the page's own, and its kernels have ended.
        if unsafe { self.raised.0.read_volatile() } == 0 {
            return Ok(None);
        }
        let mut slots: Vec<Words> = vec![[0; 3]; SLOTS];
        // SAFETY: both hold a page, and the copy ends before `slots` is read or dropped.
        unsafe {
            cu!(cuMemcpyDtoHAsync_v2(
                slots.as_mut_ptr().cast(),
                self.words,
                PAGE_BYTES,
                queue.flushed()?
            ))
        }?;
        self.clean(queue)?;
        let first = slots.into_iter().enumerate().find(|(_, words)| words[0] != u64::MAX);
        Ok(first.map(|(slot, [site, low, high])| {
            (slot, site as u32 as usize, high << 32 | low & 0xFFFF_FFFF)
        }))
    }
}

impl Pending {
    /// Has `launch` queue a kernel that reports in the slot that it is given.
    pub fn watch(
        &mut self,
        stream: &Stream,
        explain: Explanation,
        launch: impl FnOnce(Slot) -> Result<()>,
    ) -> Result<()> {
        if self.explanations.len() == SLOTS {
            self.settle(stream)?;
        }
        let page = match &mut self.page {
            Some(page) => page,
            none => {
                self.failures = lock(&stream.queue.batch).failures();
                let idle = lock(&stream.gpu.idle_pages).pop();
                none.insert(idle.map_or_else(|| Page::new(stream.queue), Ok)?)
            }
        };
        let words = page.words + (self.explanations.len() * size_of::<Words>()) as u64;
        launch(Slot { words, raised: page.raised_on_device })?;
        self.explanations.push(explain);
        page.last_launch.record(stream.queue)
    }

    /// The outcome of the last watched launch, or a worse one.
    pub fn verdict(&mut self) -> Verdict {
        self.verdict.get_or_insert_default().clone()
    }

    /// Waits for the watched launches, and gives the error of the first that failed.
    pub fn settle(&mut self, stream: &Stream) -> Result<()> {
        let Some(page) = self.page.take() else { return Ok(()) };
        let (explanations, verdict) = (std::mem::take(&mut self.explanations), self.verdict.take());
        let fault = page.first_fault(stream.queue)?;
        lock(&stream.gpu.idle_pages).push(page);
        if let Some((slot, site, value)) = fault {
            return Err(explanations[slot](site, value));
        }
        // A check whose launch was lost has found nothing either.
        lock(&stream.queue.batch).check_since(self.failures)?;
        verdict.iter().for_each(Verdict::pass);
        Ok(())
    }
}
