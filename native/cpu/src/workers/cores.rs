//! Keeps helpers off the core of the thread that they help.
//!
//! A BEAM scheduler spins while its process is on a dirty one, so every core looks busy. The system
//! may then put a helper beside its caller, and leave it there for tens of milliseconds.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// With more threads than cores some have to share, and moving only takes time.
const BETWEEN_MOVES: Duration = Duration::from_millis(1);

/// Where the last job was posted.
#[derive(Default)]
pub struct CallersCore(AtomicUsize);

impl CallersCore {
    pub fn claim(&self) {
        if let Some(core) = system::current().filter(|&core| core != self.0.load(Relaxed)) {
            self.0.store(core, Relaxed);
        }
    }

    /// Moves this thread away from it, unless it has just moved.
    pub fn avoid(&self, last_move: &mut Option<Instant>) {
        let core = self.0.load(Relaxed);
        if system::current() == Some(core)
            && last_move.is_none_or(|at| at.elapsed() > BETWEEN_MOVES)
        {
            system::leave(core);
            *last_move = Some(Instant::now());
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use libc::{
        CPU_CLR, CPU_SETSIZE, cpu_set_t, sched_getaffinity, sched_getcpu, sched_setaffinity,
    };

    pub fn current() -> Option<usize> {
        // SAFETY: it only reads a number.
        usize::try_from(unsafe { sched_getcpu() }).ok().filter(|&core| core < CPU_SETSIZE as usize)
    }

    /// The thread may run on the same cores afterwards. It stays if it has no other.
    pub fn leave(core: usize) {
        let bytes = size_of::<cpu_set_t>();
        // SAFETY: the sets are plain bits of that size, and the core is one of them.
        unsafe {
            let mut allowed = std::mem::zeroed();
            if sched_getaffinity(0, bytes, &mut allowed) == 0 {
                let mut others = allowed;
                CPU_CLR(core, &mut others);
                if sched_setaffinity(0, bytes, &others) == 0 {
                    sched_setaffinity(0, bytes, &allowed);
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn current() -> Option<usize> {
        None
    }

    pub fn leave(_core: usize) {}
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    fn allowed_cores() -> String {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().into()
    }

    #[test]
    fn a_helper_leaves_its_callers_core_and_keeps_its_affinity() {
        let (before, callers) = (allowed_cores(), CallersCore::default());
        let mut moves = (0..100).map(|_| {
            callers.claim();
            callers.avoid(&mut None);
            system::current() != Some(callers.0.load(Relaxed))
        });
        if std::thread::available_parallelism().unwrap().get() > 1 {
            assert!(moves.any(|moved| moved));
        } else {
            writeln!(std::io::stderr(), "not tested here: moving between cores").unwrap();
        }
        assert_eq!(allowed_cores(), before);
    }
}
