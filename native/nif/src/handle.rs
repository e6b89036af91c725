//! Arrays as BEAM resources.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use rustler::{Encoder, Env, Resource, ResourceArc, Term};
use tenrec_core::exec::Arrays;
use tenrec_core::{Array, Context, DeviceId, Error, Result, invalid};

use crate::caller::{Caller, dirty, inline};
use crate::terms::{
    FromTerm, atoms, device_term, dtype_term, expected, map_term, read, tuple_term,
};
use crate::{devices, janitor};

/// An array that has changed hands this often is shared for good, as a model's weights are.
const MAX_LOANS: usize = 16;

/// One claim on an array. Deallocating gives up the claim; other handles and running ops keep theirs.
pub struct Handle {
    place: Place,
    /// Where the array belongs. One with a single value stays on the host whatever this says,
    /// since kernels take those from there.
    pub device: DeviceId,
    /// The process that last counted the array's bytes towards its garbage collection.
    counted_by: AtomicUsize,
    loans: AtomicUsize,
}

#[rustler::resource_impl]
impl Resource for Handle {}

enum Place {
    Own(Slot),
    /// The janitor may put a copy there.
    Watched(Arc<Slot>),
}

pub struct Slot(Mutex<Held>);

pub struct Held {
    pub array: Option<Array>,
    /// Its address is known outside, so it must not move.
    pub pinned: bool,
}

impl Held {
    pub fn live_array(&self) -> Result<Array> {
        self.array.clone().ok_or_else(deallocated)
    }
}

impl Slot {
    pub fn lock(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Handle {
    #[inline(always)]
    fn new(array: Array, device: DeviceId, pid: usize) -> ResourceArc<Self> {
        let is_wasteful = janitor::is_wasteful(&array);
        let slot = Slot(Mutex::new(Held { array: Some(array), pinned: false }));
        let place =
            if is_wasteful { Place::Watched(janitor::watch(slot)) } else { Place::Own(slot) };
        ResourceArc::new(Self { place, device, counted_by: pid.into(), loans: 0.into() })
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, Held> {
        match &self.place {
            Place::Own(slot) => slot.lock(),
            Place::Watched(slot) => slot.lock(),
        }
    }

    pub fn is_new_to(&self, pid: usize) -> bool {
        self.counted_by.load(Relaxed) != pid && self.loans.load(Relaxed) < MAX_LOANS
    }

    /// The bytes for a process to count, since it may be the last to hold what another made.
    pub fn lend(&self, pid: usize) -> usize {
        if self.counted_by.swap(pid, Relaxed) == pid {
            return 0;
        }
        self.loans.fetch_add(1, Relaxed);
        self.lock().array.as_ref().map_or(0, |array| array.buffer().bytes())
    }

    pub fn array(&self) -> Result<Array> {
        self.lock().live_array()
    }

    /// Returns whether there was anything to give up.
    pub fn release(&self) -> bool {
        let array = self.lock().array.take();
        array.is_some()
    }
}

pub fn deallocated() -> Error {
    invalid!("the array has been deallocated, transferred or donated")
}

impl<'a> FromTerm<'a> for &'a Handle {
    fn from_term(term: Term<'a>) -> Result<Self> {
        term.try_get_resource().ok_or_else(|| {
            if !term.is_ref() {
                return expected("an array", term);
            }
            invalid!(
                "the array's memory is on another node, or was freed while only a serialized \
                 reference to it was left. Before sending or storing a tensor, use \
                 Nx.backend_copy(tensor, Nx.BinaryBackend) or Nx.serialize/2"
            )
        })
    }
}

/// Whether the array can stand for one of `device` as it is.
pub fn is_settled(array: &Array, device: DeviceId) -> bool {
    array.device() == device || array.uniform_bytes().is_some()
}

pub fn settle(cx: &Context, array: Array) -> Result<Array> {
    if is_settled(&array, cx.device.id()) { Ok(array) } else { cx.adopt(array) }
}

/// `{bytes, handles}`, where `bytes` is memory that the caller keeps alive and has not yet counted.
pub fn export<'a>(caller: &Caller<'a>, arrays: &mut Arrays, device: DeviceId) -> Term<'a> {
    let (env, pid) = (caller.env, caller.pid());
    let (bytes, mut handles) =
        (owned_bytes(arrays) + caller.borrowed_bytes(), Term::list_new_empty(env));
    while let Some(array) = arrays.pop() {
        handles = handles.list_prepend(Handle::new(array, device, pid));
    }
    (bytes, handles).encode(env)
}

pub fn owned_bytes(arrays: &[Array]) -> usize {
    let owned = |array: &Array, claims| {
        if Arc::strong_count(array.buffer()) == claims { array.buffer().bytes() } else { 0 }
    };
    if let [array] = arrays {
        return owned(array, 1);
    }
    let mut claims = FxHashMap::default();
    let count = |array: &Array| {
        let seen = claims.entry(Arc::as_ptr(array.buffer())).and_modify(|n| *n += 1).or_insert(1);
        owned(array, *seen)
    };
    arrays.iter().map(count).sum()
}

#[rustler::nif]
fn deallocate<'a>(env: Env<'a>, handle: Term<'a>) -> Term<'a> {
    inline(env, |_| {
        let released = read::<&Handle>(handle)?.release();
        Ok(if released { atoms::ok() } else { atoms::already_deallocated() }.encode(env))
    })
}

/// `{type, shape, device}`.
#[rustler::nif]
fn describe<'a>(env: Env<'a>, handle: Term<'a>) -> Term<'a> {
    inline(env, |_| {
        let handle: &Handle = read(handle)?;
        let (array, device) = (handle.array()?, device_term(env, handle.device));
        Ok((dtype_term(env, array.dtype()), tuple_term(env, array.shape()), device).encode(env))
    })
}

#[rustler::nif]
fn info<'a>(env: Env<'a>, handle: Term<'a>) -> Term<'a> {
    inline(env, |_| {
        let handle: &Handle = read(handle)?;
        let array = handle.array()?;
        let (layout, whole) = (array.layout(), array.bytes() == array.buffer().bytes());
        let fields = [
            ("type", dtype_term(env, array.dtype())),
            ("shape", tuple_term(env, array.shape())),
            ("strides", tuple_term(env, &layout.strides)),
            ("offset", layout.offset.encode(env)),
            ("device", device_term(env, handle.device)),
            ("bytes", array.bytes().encode(env)),
            ("buffer_bytes", array.buffer().bytes().encode(env)),
            ("view?", (!(whole && layout.is_row_major())).encode(env)),
            ("empty?", (array.size() == 0).encode(env)),
            ("row_contiguous?", layout.is_row_major().encode(env)),
            ("column_contiguous?", layout.is_column_major().encode(env)),
            ("broadcast?", layout.is_broadcast().encode(env)),
            ("needs_copy?", (!layout.is_row_major()).encode(env)),
        ];
        Ok(map_term(env, &fields))
    })
}

/// A new handle on any device, by way of the host.
#[rustler::nif(schedule = "DirtyIo")]
fn transfer<'a>(env: Env<'a>, handle: Term<'a>, device: Term<'a>) -> Term<'a> {
    dirty(env, |caller| {
        let (array, device) = (read::<&Handle>(handle)?.array()?, read(device)?);
        let array = caller.on(devices::get(array.device())?, |cx| cx.to_host(array))?;
        let array = caller.on(devices::get(device)?, |cx| settle(cx, array))?;
        Ok(export(caller, &mut smallvec::smallvec![array], device))
    })
}

/// Panics while it holds the handle's lock. No input does that, and the recovery needs testing.
#[rustler::nif]
fn panic<'a>(env: Env<'a>, handle: Term<'a>) -> Term<'a> {
    inline(env, |_| {
        let _held = read::<&Handle>(handle)?.lock();
        panic!("a drill")
    })
}
