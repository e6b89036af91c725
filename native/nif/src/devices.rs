//! Finds devices, their streams and their memory. No other file names a kind of device's crate.

use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use rustler::{Encoder, Env, Resource, ResourceArc, Term};
use tenrec_core::memory::{HOST, HostMemory, Stats};
use tenrec_core::{Device, DeviceId, Error, ErrorKind, Result};
use tenrec_cpu::{Cpu, default_threads};

use crate::caller::dirty;
use crate::terms::{FromTerm, atoms, device_term, expected, read};

fn no_cuda() -> Error {
    Error::new(ErrorKind::Device, "no CUDA device is available")
}

/// The device's default queue. The first call for a GPU may block.
pub fn get(id: DeviceId) -> Result<&'static dyn Device> {
    static CPU: OnceCell<Cpu> = OnceCell::new();
    match id {
        DeviceId::Cpu => Ok(CPU.get_or_try_init(|| Cpu::new(default_threads()?))?),
        DeviceId::Cuda(_) => Err(no_cuda()),
    }
}

fn available() -> Vec<DeviceId> {
    vec![DeviceId::Cpu]
}

fn new_queue(id: DeviceId, threads: Option<usize>) -> Result<Arc<dyn Device>> {
    match id {
        DeviceId::Cpu => Ok(Arc::new(Cpu::new(threads.map_or_else(default_threads, Ok)?)?)),
        DeviceId::Cuda(_) => Err(no_cuda()),
    }
}

/// The accounts of the host and of each GPU in use. Must not block.
pub fn memory() -> Vec<(DeviceId, Stats)> {
    vec![(DeviceId::Cpu, HOST.stats())]
}

/// `None` restores the default.
pub fn set_limit(id: DeviceId, bytes: Option<usize>) -> Result<()> {
    match id {
        DeviceId::Cpu => HOST.ledger.set_limit(bytes.unwrap_or_else(HostMemory::default_limit)),
        DeviceId::Cuda(_) => return Err(no_cuda()),
    }
    Ok(())
}

pub fn reset_peaks() {
    HOST.ledger.reset_peak();
}

/// Gives back cached memory that went unused for `idle`.
pub fn trim(idle: Duration) {
    HOST.trim(idle);
}

/// A queue of work apart from its device's default one.
#[derive(Clone)]
pub struct Stream(Arc<dyn Device>);

#[rustler::resource_impl]
impl Resource for Stream {}

impl<'a> FromTerm<'a> for &'a Stream {
    fn from_term(term: Term<'a>) -> Result<Self> {
        term.try_get_resource().ok_or_else(|| expected("a stream made on this node", term))
    }
}

/// The queue for work on `id`: the stream if it is on that device, else the default.
pub fn queue(id: DeviceId, stream: Option<&Stream>) -> Result<&dyn Device> {
    match stream {
        Some(Stream(queue)) if queue.id() == id => Ok(&**queue),
        _ => get(id),
    }
}

#[rustler::nif(schedule = "DirtyIo")]
fn devices(env: Env) -> Term {
    dirty(env, |_| {
        Ok(available().into_iter().map(|id| device_term(env, id)).collect::<Vec<_>>().encode(env))
    })
}

#[rustler::nif(schedule = "DirtyIo")]
fn open_device<'a>(env: Env<'a>, device: Term<'a>) -> Term<'a> {
    dirty(env, |_| get(read(device)?).map(|_| atoms::ok().encode(env)))
}

#[rustler::nif(schedule = "DirtyIo")]
fn new_stream<'a>(env: Env<'a>, device: Term<'a>, threads: Term<'a>) -> Term<'a> {
    dirty(env, |_| {
        Ok(ResourceArc::new(Stream(new_queue(read(device)?, read(threads)?)?)).encode(env))
    })
}
