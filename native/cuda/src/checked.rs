//! Remembers which arrays of indices were found to be in range. Using one again then needs neither
//! a check nor the wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenrec_core::{Array, DType, Layout};

/// How many views or bounds are remembered for one buffer.
const KEPT: usize = 4;

/// That a view's elements are indices of an axis.
#[derive(PartialEq)]
pub struct Bound {
    dtype: DType,
    layout: Layout,
    size: usize,
    from_end: bool,
}

impl Bound {
    pub fn new(indices: &Array, size: usize, from_end: bool) -> Self {
        Self {
            dtype: indices.dtype(),
            layout: indices.layout().without_broadcast(),
            size,
            from_end,
        }
    }
}

/// The outcome of a check that may still be running.
#[derive(Clone, Default)]
pub struct Verdict(Arc<AtomicBool>);

impl Verdict {
    pub fn pass(&self) {
        self.0.store(true, Relaxed);
    }
}

/// The checks of one buffer since it was last written.
#[derive(Default)]
pub struct Checks(Vec<(Bound, Verdict)>);

impl Checks {
    pub fn add(&mut self, bound: Bound, verdict: Verdict) {
        self.0.truncate(KEPT - 1);
        self.0.insert(0, (bound, verdict));
    }

    pub fn passed(&self) -> impl Iterator<Item = &Bound> {
        self.0.iter().filter(|(_, verdict)| verdict.0.load(Relaxed)).map(|(bound, _)| bound)
    }
}
