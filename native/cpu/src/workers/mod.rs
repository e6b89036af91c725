//! Shares a kernel's work among threads, and stops it when its caller has died.

mod cores;
mod cuts;
mod forecast;
mod job;
mod pool;
mod streak;

use std::ops::Range;
use std::time::Instant;

use cuts::Cuts;
use forecast::Span;
use job::Job;
pub use pool::{MAX_THREADS, Pool};
use tenrec_core::{Context, Result};

/// Nanoseconds of work from which a helper pays: one that is still awake, and one to be woken.
pub const WORTH_SHARING: f64 = 5_000.0;
pub const WORTH_WAKING: f64 = 30_000.0;

/// The threads that one kernel may use.
pub struct Workers<'a> {
    pool: &'a Pool,
    pub cx: &'a Context<'a>,
    /// What helpers fetch once they have finished.
    coming: Span,
}

impl<'a> Workers<'a> {
    pub fn new(pool: &'a Pool, cx: &'a Context<'a>) -> Self {
        Self { pool, cx, coming: Span::default() }
    }

    /// For work that does little but read these weights, which its tasks take in order.
    pub fn streaming(&self, start: *const u8, bytes: usize) -> Self {
        Self { coming: self.pool.forecast.after(Span { start: start.addr(), bytes }), ..*self }
    }

    /// How many threads work of about `nanos` on one core should be cut up for.
    pub fn threads_for(&self, nanos: f64) -> usize {
        let is_worthwhile = || {
            nanos >= WORTH_WAKING
                || self.pool.is_awake()
                || streak::is_long_with(nanos, Instant::now())
        };
        if !(self.cx.may_block && nanos >= WORTH_SHARING && is_worthwhile()) {
            return 1;
        }
        self.pool.threads().min(1 + (nanos / WORTH_SHARING) as usize)
    }

    /// Runs `task` for each index below `count`; all of them take about `nanos` on one core.
    ///
    /// Cancellation is noticed between tasks. Of several errors, that of the lowest index is returned.
    pub fn each(
        &self,
        count: usize,
        nanos: f64,
        task: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        if count == 1 {
            return task(0);
        }
        self.pool.run(self.cx, count, self.threads_for(nanos).min(count), &task, self.coming)
    }

    /// Like [`Workers::each`], for items that are too cheap to hand out singly. Where the ranges
    /// are cut depends on the number of threads, so results must not. None is empty.
    pub fn ranges(
        &self,
        count: usize,
        nanos: f64,
        task: impl Fn(Range<usize>) -> Result<()> + Sync,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        if count == 1 || nanos < WORTH_SHARING {
            return task(0..count);
        }
        let cuts = Cuts::new(count, nanos, self.threads_for(nanos));
        self.each(cuts.count(), nanos, |i| task(cuts.range(i)))
    }

    /// For the tasks of work of about `nanos`, to share among them what is left near its end.
    pub fn crew(&self, nanos: f64) -> Crew<'a> {
        Crew {
            pool: self.pool,
            kernel: std::ptr::from_ref(self.cx) as usize,
            threads: self.threads_for(nanos),
        }
    }

    /// Runs code that shares its own work through rayon, and tells it how many threads it has.
    pub fn install<R: Send>(&self, nanos: f64, work: impl FnOnce(usize) -> R + Send) -> Result<R> {
        match self.threads_for(nanos) {
            1 => Ok(work(1)),
            threads => self.pool.install(|| work(threads)),
        }
    }
}

/// The threads of one kernel, as its tasks see them.
#[derive(Clone, Copy)]
pub struct Crew<'a> {
    pool: &'a Pool,
    kernel: usize,
    threads: usize,
}

impl Crew<'_> {
    /// Runs `own` for each index below `count`, but for those that threads with nothing else to do give to `others`.
    pub fn offer(
        self,
        count: usize,
        own: impl FnMut(usize) -> Result<()>,
        others: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        match self.threads.min(count) {
            0 | 1 => (0..count).try_for_each(own),
            threads => self.pool.offer(self.kernel, Job::new(&others, count, 1), threads - 1, own),
        }
    }
}

/// A pointer that tasks share, each of them writing to other elements.
pub struct Shared<T>(*mut T);

impl<T> Shared<T> {
    pub fn new(pointer: *mut T) -> Self {
        Self(pointer)
    }

    #[inline(always)]
    pub fn get(&self) -> *mut T {
        self.0
    }
}

// SAFETY: it only carries an address; whoever reads or writes through it answers for races.
unsafe impl<T> Sync for Shared<T> {}
