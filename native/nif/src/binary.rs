//! An array's elements as a binary.

use rustler::{Binary, Encoder, Env, NewBinary, Resource, ResourceArc, Term};
use tenrec_core::{Array, DeviceId, Result, bytes};

use crate::caller::{Caller, dirty, inline};
use crate::devices;
use crate::handle::{Handle, owned_bytes};
use crate::terms::read;

/// Below this size a binary of the VM's own is quicker, and its collector sees it.
const SHARED_FROM: usize = 64 << 10;

/// The memory behind a binary. While this refers to the buffer, nothing writes to it.
struct Frozen(Array);

#[rustler::resource_impl]
impl Resource for Frozen {}

/// `{bytes, binary}`, where `bytes` is the native memory that only the binary keeps alive.
fn binary<'a>(caller: &Caller<'a>, handle: Term<'a>, stream: Term<'a>) -> Result<Term<'a>> {
    let (mut array, env) = (read::<&Handle>(handle)?.array()?, caller.env);
    let stream = read(stream)?;
    if array.device() != DeviceId::Cpu {
        caller.block()?;
        array = caller.on(devices::queue(array.device(), stream)?, |cx| cx.to_host(array))?;
    }
    let pins_too_much = array.bytes() >= SHARED_FROM && array.bytes() < array.buffer().bytes() / 2;
    if pins_too_much || !array.layout().is_row_major() {
        caller.spend(array.size().max(array.bytes() / 2) as f64)?;
        array = caller.on(devices::queue(DeviceId::Cpu, stream)?, |cx| cx.copy(&array))?;
    }
    if array.dtype().bits() < 8 {
        caller.spend(2.0 * array.size() as f64)?;
        array = bytes::pack(&array)?;
    }
    if array.bytes() < SHARED_FROM {
        return Ok((0, Binary::from(NewBinary::from_slice(env, elements(&array)))).encode(env));
    }
    let owned = owned_bytes(std::slice::from_ref(&array));
    Ok((owned, ResourceArc::new(Frozen(array)).make_binary(env, |frozen| elements(&frozen.0)))
        .encode(env))
}

fn elements(array: &Array) -> &[u8] {
    array.host_bytes().expect("a row-major host array")
}

#[rustler::nif]
fn to_binary<'a>(env: Env<'a>, handle: Term<'a>, stream: Term<'a>) -> Term<'a> {
    inline(env, |caller| binary(caller, handle, stream))
}

#[rustler::nif(schedule = "DirtyCpu")]
fn to_binary_dirty<'a>(env: Env<'a>, handle: Term<'a>, stream: Term<'a>) -> Term<'a> {
    dirty(env, |caller| binary(caller, handle, stream))
}
