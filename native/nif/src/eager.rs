//! Runs one call at once.

use rustler::Term;
use tenrec_core::exec::{Arrays, run_once};
use tenrec_core::{DeviceId, Graph, Result};

use crate::caller::{Caller, scheduled};
use crate::devices::{self, Stream};
use crate::handle::{export, is_settled, settle};
use crate::terms::read;
use crate::wire::Reader;

/// The arrays that an operand stands for, on `device` or else on that of its handles.
pub fn evaluate<'a>(
    caller: &Caller<'a>,
    operand: Term<'a>,
    device: Option<DeviceId>,
    stream: Option<&Stream>,
) -> Result<(Arrays, DeviceId)> {
    evaluate_after(caller, operand, device, stream, |_, _| ())
}

/// Shows work for the CPU, with its cost, to `offer` first.
fn evaluate_after<'a>(
    caller: &Caller<'a>,
    operand: Term<'a>,
    device: Option<DeviceId>,
    stream: Option<&Stream>,
    offer: impl FnOnce(&Graph, f64),
) -> Result<(Arrays, DeviceId)> {
    caller.work_for(stream);
    let mut reader = Reader::new(caller);
    let outputs = reader.values(operand)?;
    let device = device.unwrap_or(reader.device);
    let mut graph = reader.builder.finish(&outputs)?;
    if device != DeviceId::Cpu {
        graph.round_in_last_product();
    }
    let cost = devices::cost(&graph, device);
    if device == DeviceId::Cpu {
        offer(&graph, cost);
    }
    caller.spend(cost)?;
    caller.on(devices::queue(device, stream)?, |cx| {
        let mut arrays = run_once(cx, &graph)?;
        for array in arrays.iter_mut().filter(|array| !is_settled(array, device)) {
            caller.block()?;
            *array = settle(cx, array.clone())?;
        }
        Ok((arrays, device))
    })
}

fn run_call<'a>(
    caller: &Caller<'a>,
    call: Term<'a>,
    device: Term<'a>,
    stream: Term<'a>,
) -> Result<Term<'a>> {
    let offer = |graph: &Graph, cost| caller.try_inline(graph, cost);
    let (arrays, device) = evaluate_after(caller, call, read(device)?, read(stream)?, offer)?;
    Ok(export(caller, arrays, device))
}

scheduled!(run, run_aside, run_dirty: run_call(call, device, stream));
