//! The devices' memory accounts, for `Tenrec.Memory` and the garbage collection that they drive.

use std::time::Duration;

use rustler::{Encoder, Env, OwnedBinary, Term};
use tenrec_core::memory::Stats;

use crate::caller::{dirty, inline};
use crate::terms::{atoms, device_term, map_term, read};
use crate::{devices, janitor};

/// The VM keeps the pages of the last few large binaries that it freed: by default ten (`+MMmcs`),
/// of over 512 KB (`+MBsbct`). While a model loads, those would add to the peak.
const KEPT_BINARIES: usize = 10;
const KEPT_FROM: usize = 1 << 20;
const WORTH_MAKING_ROOM: usize = 32 << 20;

/// Before a large copy, frees binaries that were never written to. They take the kept ones' places.
pub fn make_room_to_copy(binary: &[u8]) {
    if binary.len() >= WORTH_MAKING_ROOM {
        drop([(); KEPT_BINARIES].map(|()| OwnedBinary::new(KEPT_FROM)));
    }
}

/// A list of `{device, stats}`.
#[rustler::nif]
fn memory_stats(env: Env) -> Term {
    let entry = |(id, Stats { active, peak, cached, limit })| {
        let fields = [("active", active), ("peak", peak), ("cached", cached), ("limit", limit)];
        (
            device_term(env, id),
            map_term(env, &fields.map(|(name, bytes)| (name, bytes.encode(env)))),
        )
    };
    inline(env, |_| Ok(devices::memory().into_iter().map(entry).collect::<Vec<_>>().encode(env)))
}

/// On all devices together.
#[rustler::nif]
fn active_bytes(env: Env) -> Term {
    let active = || devices::memory().iter().map(|(_, stats)| stats.active).sum::<usize>();
    inline(env, |_| Ok(active().encode(env)))
}

#[rustler::nif(schedule = "DirtyIo")]
fn set_limit<'a>(env: Env<'a>, device: Term<'a>, bytes: Term<'a>) -> Term<'a> {
    dirty(env, |_| {
        devices::set_limit(read(device)?, read(bytes)?).map(|()| atoms::ok().encode(env))
    })
}

#[rustler::nif]
fn reset_peak(env: Env) -> Term {
    inline(env, |_| {
        devices::reset_peaks();
        Ok(atoms::ok().encode(env))
    })
}

/// Does the janitor's round now, and empties the caches if asked to.
#[rustler::nif(schedule = "DirtyIo")]
fn tidy<'a>(env: Env<'a>, clear_cache: Term<'a>) -> Term<'a> {
    dirty(env, |_| {
        janitor::tidy();
        if read(clear_cache)? {
            devices::trim(Duration::ZERO);
        }
        Ok(atoms::ok().encode(env))
    })
}
