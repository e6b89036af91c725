//! Counts a device's memory and holds it to a limit.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, ErrorKind, Result};

/// All in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    pub active: usize,
    pub peak: usize,
    pub cached: usize,
    pub limit: usize,
}

pub struct Ledger {
    active: AtomicUsize,
    peak: AtomicUsize,
    limit: AtomicUsize,
}

impl Ledger {
    pub fn new(limit: usize) -> Self {
        Self { active: 0.into(), peak: 0.into(), limit: limit.into() }
    }

    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let limit = self.limit.load(Relaxed);
        let fits = |active: usize| active.checked_add(bytes).filter(|&total| total <= limit);
        let before = self.active.fetch_update(Relaxed, Relaxed, fits).map_err(|active| {
            let message = format!(
                "cannot allocate {bytes} bytes: {active} are in use, of a limit of {limit}"
            );
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        if before + bytes > self.peak.load(Relaxed) {
            self.peak.fetch_max(before + bytes, Relaxed);
        }
        Ok(())
    }

    pub fn release(&self, bytes: usize) {
        self.active.fetch_sub(bytes, Relaxed);
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    pub fn reset_peak(&self) {
        self.peak.store(self.active.load(Relaxed), Relaxed);
    }

    pub fn stats(&self, cached: usize) -> Stats {
        let (active, peak) = (self.active.load(Relaxed), self.peak.load(Relaxed));
        Stats { active, peak, cached, limit: self.limit.load(Relaxed) }
    }
}
