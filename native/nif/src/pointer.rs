//! Host memory shared with other native code in this OS process.

use std::io::{self, Read};
use std::os::fd::AsRawFd;

use rustler::{Encoder, Env, Term};
use tenrec_core::{Array, DType, DeviceId, Result, Spec, ensure, invalid};

use crate::caller::dirty;
use crate::devices;
use crate::handle::{Handle, deallocated, export, settle};
use crate::terms::read;

/// Every pipe holds this much, so writing it to an empty one never waits.
const CHUNK: usize = 4096;

fn check_addressable(dtype: DType) -> Result<()> {
    ensure!(dtype.bits() >= 8, "elements of type {dtype} have no address");
    Ok(())
}

/// `{address, bytes}` of the row-major elements, which stay there while the handle holds them.
#[rustler::nif(schedule = "DirtyCpu")]
fn to_pointer<'a>(env: Env<'a>, handle: Term<'a>) -> Term<'a> {
    dirty(env, |caller| {
        let handle: &Handle = read(handle)?;
        ensure!(
            handle.device == DeviceId::Cpu,
            "only host memory can be shared, got an array on {}",
            handle.device
        );
        let array = handle.array()?;
        check_addressable(array.dtype())?;
        let dense = caller.on(devices::get(DeviceId::Cpu)?, |cx| cx.dense(&array))?;
        let mut held = handle.slot().write();
        let was_pinned = std::mem::replace(&mut held.pinned, true);
        let array = held.array.as_mut().ok_or_else(deallocated)?;
        if !was_pinned {
            *array = dense;
        }
        Ok((array.address() as usize, array.bytes()).encode(env))
    })
}

/// A copy of the `size` bytes at `address`.
#[rustler::nif(schedule = "DirtyCpu")]
fn from_pointer<'a>(
    env: Env<'a>,
    address: Term<'a>,
    size: Term<'a>,
    spec: Term<'a>,
    device: Term<'a>,
) -> Term<'a> {
    dirty(env, |caller| {
        let (address, size, spec): (usize, usize, Spec) =
            (read(address)?, read(size)?, read(spec)?);
        check_addressable(spec.dtype)?;
        ensure!(
            size == spec.bytes(),
            "{spec} takes {} bytes, but the pointer's data_size is {size}",
            spec.bytes()
        );
        let array = Array::filled_by(&spec, |bytes| {
            copy_checked(address, bytes)
                .map_err(|cause| invalid!("cannot read {size} bytes at {address:#x}: {cause}"))
        })?;
        let device = read(device)?;
        let array = caller.on(devices::get(device)?, |cx| settle(cx, array))?;
        Ok(export(caller, &mut smallvec::smallvec![array], device))
    })
}

/// Copies through a pipe: the kernel reports a bad address, where reading it would kill the VM.
fn copy_checked(mut address: usize, mut rest: &mut [u8]) -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    while !rest.is_empty() {
        // SAFETY: the kernel only reads the range, and checks it first.
        let written =
            unsafe { libc::write(writer.as_raw_fd(), address as *const _, rest.len().min(CHUNK)) };
        let written = usize::try_from(written).map_err(|_| io::Error::last_os_error())?;
        let (chunk, later) = rest.split_at_mut(written);
        reader.read_exact(chunk)?;
        (address, rest) = (address + written, later);
    }
    Ok(())
}
