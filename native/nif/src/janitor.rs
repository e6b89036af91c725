//! A thread that gives memory back: idle cached buffers, and large buffers that only a few small
//! views keep alive. It also drops what takes too long to drop on a scheduler.

use std::panic::catch_unwind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use rustc_hash::FxHashMap;
use tenrec_core::layout::inverse;
use tenrec_core::{Array, Context, Result};

use crate::devices;
use crate::handle::Slot;

const PERIOD: Duration = Duration::from_millis(250);
const IDLE: Duration = Duration::from_secs(5);
/// Smaller buffers are not worth watching.
const LARGE: usize = 256 << 10;
/// Views are copied out once they cover less than this part of their buffer.
const SPARSE: usize = 2;

static WATCHED: Mutex<Vec<Weak<Slot>>> = Mutex::new(Vec::new());
static RUBBISH: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start() -> io::Result<()> {
    let rounds = || {
        loop {
            let since = Instant::now();
            _ = catch_unwind(tidy);
            // However many views there are to look at, this takes a small share of one core.
            thread::sleep(PERIOD.max(20 * since.elapsed()).min(IDLE));
        }
    };
    thread::Builder::new().name("tenrec-janitor".into()).spawn(rounds).map(drop)
}

pub fn dispose(rubbish: Box<dyn Send>) {
    lock(&RUBBISH).push(rubbish);
}

pub fn is_wasteful(array: &Array) -> bool {
    let held = array.buffer().bytes();
    held >= LARGE && shown(array) < held / SPARSE
}

fn shown(array: &Array) -> usize {
    array.layout().without_broadcast().size() * array.dtype().width()
}

pub fn watch(slot: Slot) -> Arc<Slot> {
    let slot = Arc::new(slot);
    lock(&WATCHED).push(Arc::downgrade(&slot));
    slot
}

/// One round of everything.
pub fn tidy() {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let rubbish = mem::take(&mut *lock(&RUBBISH));
    drop(rubbish);
    compact_views();
    devices::trim(IDLE);
}

/// The watched views of one buffer.
#[derive(Default)]
struct Views {
    slots: Vec<Arc<Slot>>,
    shown: usize,
    held: usize,
    claims: usize,
}

fn compact_views() {
    let watched = mem::take(&mut *lock(&WATCHED));
    let mut by_buffer = FxHashMap::<_, Views>::default();
    for slot in watched.iter().filter_map(Weak::upgrade) {
        let held = slot.read();
        let Some(array) = held.array.as_ref().filter(|_| !held.pinned) else { continue };
        let views = by_buffer.entry(Arc::as_ptr(array.buffer())).or_default();
        (views.held, views.claims) = (array.buffer().bytes(), Arc::strong_count(array.buffer()));
        views.shown += shown(array);
        views.slots.push(slot.clone());
    }
    let mut kept = Vec::new();
    for views in by_buffer.into_values() {
        let orphaned = views.claims == views.slots.len() && views.shown < views.held / SPARSE;
        let left = views.slots.iter().filter(|slot| !(orphaned && compact(slot).is_ok()));
        kept.extend(left.map(Arc::downgrade));
    }
    lock(&WATCHED).append(&mut kept);
}

fn compact(slot: &Slot) -> Result<()> {
    let Some(view) = slot.read().array.clone() else { return Ok(()) };
    let copy = devices::get(view.device())?.visit(true, &mut Vec::new(), |device| {
        let cx = Context { may_block: false, ..Context::new(device) };
        // The order in memory stays, since the rounding of a product depends on it.
        let order = view.layout().memory_order();
        let copy = cx.copy(&view.without_broadcast().transposed(order.clone()))?;
        copy.transposed(inverse(&order)).broadcast_to(view.shape())
    })?;
    let mut held = slot.write();
    if held.array.is_some() && !held.pinned {
        held.array = Some(copy);
    }
    Ok(())
}
