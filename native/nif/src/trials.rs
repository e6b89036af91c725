//! Moving to a dirty scheduler and back takes as long as much short work does. So such work is
//! tried inline first, with threads to help, and given up if it runs out of time.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tenrec_core::Graph;

use crate::seats::long_work_is_running;

/// Nanoseconds of estimated work from which threads can help, and up to which any work is tried.
pub const SHORTEST: f64 = 15_000.0;
const LONGEST: f64 = 800_000.0;
/// Work that only streams memory usually takes a fraction of its estimate.
const LONGEST_STREAMING: f64 = 2_400_000.0;
/// The same for work whose [`Timing`] is promising.
const LONGEST_TIMED: f64 = 8_000_000.0;
/// An expression's estimate adds up its terms, which is far too much once they share a loop.
const LONGEST_TIMED_ELEMENTWISE: f64 = 32_000_000.0;

const TRIAL: Duration = Duration::from_millis(1);
/// Work that last took fewer microseconds than this is likely to pass a trial.
const PROVEN_MICROS: u32 = 700;
/// A normal scheduler spins while its process is on a dirty one, and may keep a helper off its
/// core. So work that took up to twice as long is tried too, in the first few of so many slow runs.
const CHANCES: u32 = 32;
const SLOW_RUNS: u32 = 256;
/// A dirty scheduler spins after its work, and so takes the core of a trial's helper. Where longer
/// ops are mixed in, it is quicker to leave everything to that scheduler.
const PAUSE: Duration = Duration::from_millis(25);
/// A trial that runs out of time is work thrown away. The pause after it grows while trials keep
/// failing, up to this many doublings of a trial's length, since one may only have had cold caches.
const MOST_DOUBLINGS: u32 = 7;

fn resumption() -> MutexGuard<'static, Option<Instant>> {
    static WHEN: Mutex<Option<Instant>> = Mutex::new(None);
    WHEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn pause(length: Duration) {
    let mut resumption = resumption();
    *resumption = resumption.max(Some(Instant::now() + length));
}

/// The budget of a trial, if work of about `nanos` in all may have one.
pub fn budget(graph: &Graph, nanos: f64) -> Option<f64> {
    let budget = if graph.only_streams() { LONGEST_STREAMING } else { LONGEST };
    if nanos > budget {
        pause(PAUSE);
        return None;
    }
    (!graph.has_library_calls()).then_some(budget)
}

/// When a trial that starts now is given up, unless none may start.
pub fn deadline() -> Option<Instant> {
    let now = Instant::now();
    let is_paused = resumption().is_some_and(|when| now < when) || long_work_is_running();
    (!is_paused).then_some(now + TRIAL)
}

pub fn end(ran_out: bool) {
    static DOUBLINGS: AtomicU32 = AtomicU32::new(0);
    let doublings = DOUBLINGS.load(Relaxed);
    if ran_out {
        pause(TRIAL * (1 << doublings));
        DOUBLINGS.store(MOST_DOUBLINGS.min(doublings + 2), Relaxed);
    } else if doublings > 0 {
        DOUBLINGS.store(doublings - 1, Relaxed);
    }
}

/// The last run of work whose time depends on shapes, and seldom on values.
pub struct Timing {
    /// The highest estimate at which the work is tried.
    longest: f64,
    micros: AtomicU32,
    /// How many in a row have not been proven, counted round to [`SLOW_RUNS`].
    slow_runs: AtomicU32,
}

impl Timing {
    pub fn new(graph: &Graph) -> Self {
        let longest =
            if graph.is_elementwise() { LONGEST_TIMED_ELEMENTWISE } else { LONGEST_TIMED };
        Self { longest, micros: u32::MAX.into(), slow_runs: 0.into() }
    }

    pub fn applies_to(&self, nanos: f64) -> bool {
        (SHORTEST..self.longest).contains(&nanos)
    }

    pub fn is_promising(&self) -> bool {
        self.micros.load(Relaxed) < 2 * PROVEN_MICROS && self.slow_runs.load(Relaxed) < CHANCES
    }

    pub fn ended(&self, since: Instant) {
        let micros = since.elapsed().as_micros().try_into().unwrap_or(u32::MAX);
        let slow_runs = if micros < PROVEN_MICROS { 0 } else { self.slow_runs.load(Relaxed) + 1 };
        self.micros.store(micros, Relaxed);
        self.slow_runs.store(slow_runs % SLOW_RUNS, Relaxed);
    }
}
