//! An array's elements as a binary.

use rustler::{Binary, Encoder, NewBinary, Resource, ResourceArc, Term};
use tenrec_core::{Array, DeviceId, Result, bytes};

use crate::caller::{Caller, scheduled};
use crate::devices;
use crate::handle::owned_bytes;
use crate::terms::read;

/// Below this size a binary of the VM's own is quicker, and its collector sees it.
const SHARED_FROM: usize = 64 << 10;

/// The memory behind a binary. While this refers to the buffer, nothing writes to it.
struct Frozen(Array);

#[rustler::resource_impl]
impl Resource for Frozen {}

/// `{bytes, binary}`, with `bytes` as for [`crate::handle::export`].
fn binary<'a>(caller: &Caller<'a>, handle: Term<'a>, stream: Term<'a>) -> Result<Term<'a>> {
    let (mut array, env) = (caller.open(read(handle)?)?, caller.env);
    let stream = read(stream)?;
    caller.work_for(stream);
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
        let copy = Binary::from(NewBinary::from_slice(env, elements(&array)));
        return Ok((caller.borrowed_bytes(), copy).encode(env));
    }
    let owned = owned_bytes(std::slice::from_ref(&array)) + caller.borrowed_bytes();
    Ok((owned, ResourceArc::new(Frozen(array)).make_binary(env, |frozen| elements(&frozen.0)))
        .encode(env))
}

fn elements(array: &Array) -> &[u8] {
    array.host_bytes().expect("a row-major host array")
}

scheduled!(to_binary, to_binary_aside, to_binary_dirty: binary(handle, stream));
