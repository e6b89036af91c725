//! Numbered tasks that several threads work through.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;
use tenrec_core::{Error, Result};

pub type Task<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

/// Each thread starts on a share of its own, so that successive kernels find their part of an
/// array in the same core's cache, and then helps with the others'.
pub struct Job<'a> {
    task: Task<'a>,
    shares: SmallVec<[Share; 4]>,
    /// Tasks from this index on are skipped.
    limit: AtomicUsize,
    failure: Mutex<Option<Failure>>,
    /// How many helpers are working on the job now.
    pub helpers: AtomicUsize,
}

/// On a cache line of its own.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

enum Failure {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

impl<'a> Job<'a> {
    pub fn new(task: Task<'a>, count: usize, threads: usize) -> Self {
        let share =
            |i: usize| Share { next: (count * i / threads).into(), end: count * (i + 1) / threads };
        let shares = (0..threads).map(share).collect();
        Self { task, shares, limit: count.into(), failure: Mutex::new(None), helpers: 0.into() }
    }

    /// Runs tasks until none is left. `proceed` is asked before each. Never unwinds.
    pub fn work(&self, seat: usize, proceed: impl Fn() -> Result<()>) {
        self.work_with(seat, proceed, self.task);
    }

    /// As [`Job::work`], in this thread's own way of doing a task.
    pub fn work_with(
        &self,
        seat: usize,
        proceed: impl Fn() -> Result<()>,
        mut task: impl FnMut(usize) -> Result<()>,
    ) {
        let seat = seat % self.shares.len();
        for share in self.shares[seat..].iter().chain(&self.shares[..seat]) {
            while share.next.load(Relaxed) < share.end {
                let index = share.next.fetch_add(1, Relaxed);
                if index >= share.end.min(self.limit.load(Relaxed)) {
                    break;
                }
                let attempt = || {
                    proceed()
                        .map_err(|error| (0, error))
                        .and_then(|()| task(index).map_err(|error| (index, error)))
                };
                match catch_unwind(AssertUnwindSafe(attempt)) {
                    Ok(Ok(())) => {}
                    Ok(Err((index, error))) => self.fail(index, Failure::Error(error)),
                    Err(payload) => self.fail(0, Failure::Panic(payload)),
                }
            }
        }
    }

    fn fail(&self, index: usize, failure: Failure) {
        let mut first = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if index < self.limit.fetch_min(index, Relaxed) {
            *first = Some(failure);
        }
    }

    pub fn outcome(self) -> Result<()> {
        match self.failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
            None => Ok(()),
            Some(Failure::Error(error)) => Err(error),
            Some(Failure::Panic(payload)) => resume_unwind(payload),
        }
    }
}
