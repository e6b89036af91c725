//! Runs one call at once.

use std::time::Instant;

use rustler::{Env, Term};
use tenrec_core::exec::{Arrays, run_once};
use tenrec_core::{Array, Context, DeviceId, Error, Graph, Result};

use crate::caller::{Caller, inline, scheduled};
use crate::devices::{self, Queue, Stream};
use crate::handle::{export, export_one, is_settled, settle};
use crate::recall::{self, Known};
use crate::signature::Signature;
use crate::terms::{atoms, read};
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
    let graph = reader.eager_graph(&outputs, device)?;
    let cost = devices::cost(&graph, device);
    if device == DeviceId::Cpu {
        offer(&graph, cost);
    }
    caller.spend(cost)?;
    caller.on(devices::queue(device, stream)?, |cx| {
        let mut arrays = run_once(cx, &graph)?;
        settle_all(caller, cx, &mut arrays)?;
        Ok((arrays, device))
    })
}

fn settle_all(caller: &Caller, cx: &Context, arrays: &mut [Array]) -> Result<()> {
    for array in arrays.iter_mut().filter(|array| !is_settled(array, cx.device.id())) {
        caller.block()?;
        *array = settle(cx, array.clone())?;
    }
    Ok(())
}

fn run_call<'a>(
    caller: &Caller<'a>,
    call: Term<'a>,
    device: Term<'a>,
    stream: Term<'a>,
) -> Result<Term<'a>> {
    let (device, stream) = (read::<Option<DeviceId>>(device)?, read(stream)?);
    let mut signature = Signature::new();
    let is_signed = signature.read(caller, call, device).is_some();
    let found = if is_signed { recall::find(&signature) } else { None };
    if let Some(found) = &found
        && let Some(result) = run_brief(caller, &mut signature, found.known())
    {
        return Ok(export_one(caller, result, DeviceId::Cpu));
    }
    let mut operands: Arrays = signature.operands().cloned().collect();
    signature.release();
    if let Some(known) = found.map(|found| found.known().clone()) {
        let mut results = Arrays::new();
        operands.retain(|array| known.numbers.leave_open(array));
        caller.work_for(stream);
        match signature.device {
            DeviceId::Cpu => repeat(caller, &known, &mut operands, &mut results, stream),
            gpu => {
                requeue(caller, &known, &mut operands, &mut results, devices::queue(gpu, stream)?)
            }
        }?;
        return Ok(export(caller, &mut results, signature.device));
    }
    let mut cost = 0.0;
    let (mut arrays, device) = evaluate_after(caller, call, device, stream, |graph, nanos| {
        cost = nanos;
        caller.try_inline(graph, nanos);
    })?;
    if is_signed {
        recall::Call { caller, term: call, signature: &signature, operands: &operands, cost }
            .note();
    }
    Ok(export(caller, &mut arrays, device))
}

/// Takes `{op, [{family, bits}], [first, second]}` in parts, since making and reading that term is a
/// tenth of a small call. `second` may be `nil`. Answers as `run` does, or `nil` for any call
/// that is not known to be brief.
#[rustler::nif]
fn run_again<'a>(
    env: Env<'a>,
    op: Term<'a>,
    family: Term<'a>,
    bits: Term<'a>,
    first: Term<'a>,
    second: Term<'a>,
) -> Term<'a> {
    let nil = atoms::nil().to_term(env);
    let second = (second.as_c_arg() != nil.as_c_arg()).then_some(second);
    inline(env, |caller| {
        let mut signature = Signature::new();
        if signature.spell(caller, op, (family, bits), first, second).is_some()
            && signature.device == DeviceId::Cpu
            && let Some(found) = recall::find(&signature)
            && let Some(result) = run_brief(caller, &mut signature, found.known())
        {
            return Ok(export_one(caller, result, DeviceId::Cpu));
        }
        Ok(nil)
    })
}

/// Answers as `run` does for `{:full, [value, type, {}], []}`, or `nil` if that would fail.
/// Nx makes a tensor of each number that it is given.
#[rustler::nif]
fn number<'a>(env: Env<'a>, value: Term<'a>, dtype: Term<'a>, device: Term<'a>) -> Term<'a> {
    inline(env, |caller| {
        let make = || {
            let array = Array::scalar(read(value)?, read(dtype)?)?;
            Ok(export_one(caller, array, read(device)?))
        };
        Ok(make().unwrap_or_else(|_: Error| atoms::nil().to_term(env)))
    })
}

/// `known` must be what the signature finds.
#[inline(always)]
fn run_brief(caller: &Caller, signature: &mut Signature, known: &Known) -> Option<Array> {
    let brief = known.brief.as_ref()?;
    caller.spend(known.cost).ok()?;
    let operands = signature.operands().filter(|array| known.numbers.leave_open(array));
    // SAFETY: the signature has the device, the specs and the strides of the operands.
    let result = unsafe { brief.run(operands) }?;
    signature.release();
    Some(result)
}

fn repeat(
    caller: &Caller,
    Known { recipe, cost, timing, .. }: &Known,
    operands: &mut Arrays,
    results: &mut Arrays,
    stream: Option<&Stream>,
) -> Result<()> {
    let is_timed = caller.may_try(*cost, timing) && !recipe.graph().has_library_calls();
    if !(is_timed && caller.try_inline_again(*cost, timing)) {
        caller.try_inline(recipe.graph(), *cost);
    }
    caller.spend(*cost)?;
    let since = is_timed.then(Instant::now);
    caller.on(devices::queue(DeviceId::Cpu, stream)?, |cx| recipe.run(cx, operands, results))?;
    since.inspect(|&since| timing.ended(since));
    Ok(())
}

/// The same on a GPU.
fn requeue(
    caller: &Caller,
    Known { recipe, .. }: &Known,
    operands: &mut Arrays,
    results: &mut Arrays,
    queue: Queue,
) -> Result<()> {
    caller.spend(devices::queueing_cost(recipe.graph(), operands))?;
    caller.on(queue, |cx| {
        recipe.run(cx, operands, results)?;
        settle_all(caller, cx, results)
    })
}

scheduled!(run, run_aside, run_dirty: run_call(call, device, stream));
