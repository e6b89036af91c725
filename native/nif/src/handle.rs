//! Arrays as BEAM resources.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rustc_hash::FxHashMap;
use rustler::sys::{
    enif_make_list_cell, enif_make_list_from_array, enif_make_tuple_from_array, enif_make_uint64,
};
use rustler::{Encoder, Env, Term};
use smallvec::SmallVec;
use tenrec_core::exec::Arrays;
use tenrec_core::{Array, Context, DeviceId, Error, Result, invalid};

use crate::caller::{Caller, dirty, inline};
use crate::terms::{
    FromTerm, atoms, device_term, dtype_term, expected, map_term, read, tuple_term,
};
use crate::{devices, janitor, resource};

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

enum Place {
    Own(Slot),
    /// The janitor may put a copy there.
    Watched(Arc<Slot>),
}

pub struct Slot(RwLock<Held>);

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
    #[inline(always)]
    fn new(array: Array) -> Self {
        Self(RwLock::new(Held { array: Some(array), pinned: false }))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Held> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Never waits, so it is safe while other slots, or this one, are being read.
    #[inline(always)]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, Held>> {
        self.0.try_read().ok()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Held> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Handle {
    #[inline(always)]
    fn new(array: Array, device: DeviceId, pid: usize) -> Self {
        let place = if janitor::is_wasteful(&array) {
            Place::Watched(janitor::watch(Slot::new(array)))
        } else {
            Place::Own(Slot::new(array))
        };
        Self { place, device, counted_by: pid.into(), loans: 0.into() }
    }

    pub fn of(term: Term<'_>) -> Option<&Self> {
        // SAFETY: a term is of its own environment.
        unsafe { resource::unwrap(term.get_env(), term.as_c_arg()) }
    }

    #[inline]
    pub fn slot(&self) -> &Slot {
        match &self.place {
            Place::Own(slot) => slot,
            Place::Watched(slot) => slot,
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
        self.slot().read().array.as_ref().map_or(0, |array| array.buffer().bytes())
    }

    pub fn array(&self) -> Result<Array> {
        self.slot().read().live_array()
    }

    /// Returns whether there was anything to give up.
    pub fn release(&self) -> bool {
        let array = self.slot().write().array.take();
        array.is_some()
    }
}

pub fn deallocated() -> Error {
    invalid!("the array has been deallocated, transferred or donated")
}

impl<'a> FromTerm<'a> for &'a Handle {
    fn from_term(term: Term<'a>) -> Result<Self> {
        Handle::of(term).ok_or_else(|| {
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
    let bytes = owned_bytes(arrays);
    let wrap = |array| resource::wrap(caller.env, Handle::new(array, device, caller.pid()));
    let handles: SmallVec<[_; 4]> = arrays.drain(..).map(wrap).collect();
    answer(caller, bytes, &handles)
}

/// The same for one array.
#[inline(always)]
pub fn export_one<'a>(caller: &Caller<'a>, array: Array, device: DeviceId) -> Term<'a> {
    let bytes = owned_bytes(std::slice::from_ref(&array));
    let handle = Handle::new(array, device, caller.pid());
    answer(caller, bytes, &[resource::wrap(caller.env, handle)])
}

/// Rustler's encoders would take a tenth of a small call.
#[inline(always)]
fn answer<'a>(caller: &Caller<'a>, bytes: usize, handles: &[Term<'a>]) -> Term<'a> {
    let (env, bytes) = (caller.env.as_c_arg(), bytes + caller.borrowed_bytes());
    // SAFETY: each term is made in the caller's environment, from others of it.
    unsafe {
        let empty = enif_make_list_from_array(env, std::ptr::null(), 0);
        let prepend = |rest, handle: &Term| enif_make_list_cell(env, handle.as_c_arg(), rest);
        let pair = [enif_make_uint64(env, bytes as u64), handles.iter().rfold(empty, prepend)];
        Term::new(caller.env, enif_make_tuple_from_array(env, pair.as_ptr(), 2))
    }
}

#[inline(always)]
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
        let _held = read::<&Handle>(handle)?.slot().write();
        panic!("a drill")
    })
}
