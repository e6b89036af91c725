//! Keeps the VM's timers on time while work fills the cores.
//!
//! An idle scheduler yields its core about a hundred times before it sleeps, and fires no timer
//! meanwhile. Beside a busy thread each yield lasts a time slice, which adds up to 0.2 s. Any request
//! ends that spin, so a thread keeps telling `Tenrec.Alarms` to make one of each scheduler.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use rustler::{Atom, Env, LocalPid, OwnedEnv};

use crate::terms::atoms;

const PERIOD: Duration = Duration::from_millis(4);

static RINGER: OnceLock<Thread> = OnceLock::new();
static BUSY_CALLS: AtomicUsize = AtomicUsize::new(0);

fn sleeper() -> MutexGuard<'static, Option<LocalPid>> {
    static SLEEPER: Mutex<Option<LocalPid>> = Mutex::new(None);
    SLEEPER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start() -> io::Result<()> {
    let ringer = thread::Builder::new().name("tenrec-alarm".into()).spawn(ring)?;
    RINGER.get_or_init(|| ringer.thread().clone());
    Ok(())
}

fn ring() {
    let mut env = OwnedEnv::new();
    loop {
        thread::sleep(PERIOD);
        if BUSY_CALLS.load(Relaxed) == 0 {
            thread::park();
            continue;
        }
        let waiting = sleeper().take();
        if let Some(pid) = waiting {
            _ = env.send_and_clear(&pid, |_| atoms::alarm());
        }
    }
}

/// Asks for one `:alarm`, so that a process that cannot run gathers no more.
#[rustler::nif]
fn set_alarm(env: Env) -> Atom {
    *sleeper() = Some(env.pid());
    atoms::ok()
}

/// The alarm rings for as long as one of these exists.
pub struct Busy(());

impl Busy {
    pub fn begin() -> Self {
        BUSY_CALLS.fetch_add(1, Relaxed);
        RINGER.get().inspect(|ringer| ringer.unpark());
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY_CALLS.fetch_sub(1, Relaxed);
    }
}
