//! Keeps the VM's timers on time while work fills the cores.
//!
//! An idle scheduler yields its core about a hundred times before it sleeps, and fires no timer
//! meanwhile. Beside a busy thread each yield lasts a time slice, which adds up to 0.2 s. Any request
//! ends that spin, so a thread keeps telling `Tenrec.Alarms` to make one of each scheduler. A
//! request also starts the spin anew, which takes time from the work, so those asleep get none.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use rustler::{Atom, Env, LocalPid, OwnedEnv};

use crate::terms::atoms;

const PERIOD: Duration = Duration::from_millis(4);
/// After so many periods it rings though all sleep, since more schedulers may have come online.
const LONGEST_SILENCE: u32 = 64;

static RINGER: OnceLock<Thread> = OnceLock::new();
static BUSY_CALLS: AtomicUsize = AtomicUsize::new(0);

fn sleeper() -> MutexGuard<'static, Option<LocalPid>> {
    static SLEEPER: Mutex<Option<LocalPid>> = Mutex::new(None);
    SLEEPER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// By each scheduler's number, the file in which Linux gives the state of its thread.
fn schedulers() -> MutexGuard<'static, BTreeMap<u16, Option<File>>> {
    static SCHEDULERS: Mutex<BTreeMap<u16, Option<File>>> = Mutex::new(BTreeMap::new());
    SCHEDULERS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start() -> io::Result<()> {
    let ringer = thread::Builder::new().name("tenrec-alarm".into()).spawn(ring)?;
    RINGER.get_or_init(|| ringer.thread().clone());
    Ok(())
}

fn ring() {
    let (mut env, mut silence) = (OwnedEnv::new(), 0);
    loop {
        thread::sleep(PERIOD);
        if BUSY_CALLS.load(Relaxed) == 0 {
            thread::park();
            continue;
        }
        let awake = awake_schedulers();
        silence = if awake.is_empty() { (silence + 1) % LONGEST_SILENCE } else { 0 };
        let waiting = sleeper().take_if(|_| silence == 0);
        if let Some(pid) = waiting {
            _ = env.send_and_clear(&pid, |_| (atoms::alarm(), awake));
        }
    }
}

/// Those whose state cannot be read count as awake.
fn awake_schedulers() -> Vec<u16> {
    let is_awake = |stat: &Option<File>| stat.as_ref().and_then(state) != Some(b'S');
    schedulers().iter().filter(|(_, stat)| is_awake(stat)).map(|(&number, _)| number).collect()
}

/// The file starts with the thread's id, its name of up to 15 bytes in brackets, and a letter.
fn state(stat: &File) -> Option<u8> {
    let mut start = [0; 48];
    stat.read_at(&mut start, 0).ok()?;
    start.get(start.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

/// Says which scheduler the calling process is on.
#[rustler::nif]
fn watch_scheduler(number: u16) -> Atom {
    let stat = File::open("/proc/thread-self/stat").ok();
    schedulers().insert(number, stat);
    atoms::ok()
}

/// Asks for one `{:alarm, awake_schedulers}`, so that a process that cannot run gathers no more.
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
