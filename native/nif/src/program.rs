//! Compiles graphs, and runs programs in steps so that Elixir can answer their callbacks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rustler::{Encoder, Env, Resource, ResourceArc, Term};
use tenrec_core::exec::{Counters, Machine, Program, Step};
use tenrec_core::passes::{self, Optimized};
use tenrec_core::{Array, DeviceId, ErrorKind, Node, Op, Result, invalid};

use crate::caller::{Caller, INLINE_BUDGET, dirty, scheduled};
use crate::devices::{self, Stream};
use crate::eager::evaluate;
use crate::handle::{Handle, export, is_settled, settle};
use crate::janitor;
use crate::terms::{FromTerm, atoms, expected, read};
use crate::trials::Timing;
use crate::wire::{self, Reader};

/// A run that has used up more time slices than this is long work, whatever its estimate says.
const BRIEF_PAUSES: usize = 4;

struct Compiled {
    cpu: Arc<Program>,
    gpu: Arc<Program>,
    /// Nanoseconds that it takes to queue on a GPU, if that needs no wait and can be redone.
    queueing: f64,
    /// Of its last run on the CPU, kept only if any run takes as long and can be redone.
    taken: Option<Timing>,
}

#[rustler::resource_impl]
impl Resource for Compiled {}

impl Drop for Compiled {
    fn drop(&mut self) {
        janitor::dispose(Box::new([self.cpu.clone(), self.gpu.clone()]));
    }
}

impl<'a> FromTerm<'a> for &'a Compiled {
    fn from_term(term: Term<'a>) -> Result<Self> {
        term.try_get_resource().ok_or_else(|| expected("a function compiled on this node", term))
    }
}

struct Run {
    machine: Machine,
    device: DeviceId,
    stream: Option<Stream>,
    pauses: usize,
}

/// A run between two steps. Taking the run out keeps two callers from stepping it at once.
struct Paused(Mutex<Option<Run>>);

#[rustler::resource_impl]
impl Resource for Paused {}

impl<'a> FromTerm<'a> for &'a Paused {
    fn from_term(term: Term<'a>) -> Result<Self> {
        term.try_get_resource().ok_or_else(|| expected("a paused run", term))
    }
}

impl Paused {
    fn lock(&self) -> MutexGuard<'_, Option<Run>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self) -> Result<Run> {
        self.lock().take().ok_or_else(|| invalid!("the run has already gone on"))
    }
}

/// `{bytes, program}` for a list of calls and an operand that names the results.
#[rustler::nif(schedule = "DirtyCpu")]
fn compile<'a>(env: Env<'a>, calls: Term<'a>, results: Term<'a>) -> Term<'a> {
    dirty(env, |caller| {
        let mut reader = Reader::new(caller);
        reader.statements(calls)?;
        let results = reader.values(results)?;
        let graph = reader.builder.finish(&results)?;
        let Optimized { cpu, gpu } =
            caller.on(devices::get(DeviceId::Cpu)?, |cx| passes::optimize(graph, cx))?;
        let bytes: usize = cpu.nodes().iter().map(footprint).sum::<usize>()
            + gpu.as_ref().map_or(0, |graph| size_of_val(graph.nodes()));
        let is_steady =
            !cpu.has_library_calls() && cpu.nodes().iter().all(|node| node.control().is_none());
        let cpu = Arc::new(Program::new(cpu));
        let gpu = gpu.map_or_else(|| cpu.clone(), |graph| Program::new(graph).into());
        let can_fail = |node: &Node| matches!(&node.op, Op::Kernel(kernel) if kernel.can_fail());
        let queueing = if is_steady && !gpu.graph().nodes().iter().any(can_fail) {
            devices::queueing_cost(gpu.graph(), &[])
        } else {
            f64::INFINITY
        };
        let taken = is_steady.then(|| Timing::new(cpu.graph()));
        Ok((bytes, ResourceArc::new(Compiled { cpu, gpu, queueing, taken })).encode(env))
    })
}

fn footprint(node: &Node) -> usize {
    size_of::<Node>() + if let Op::Constant(array) = &node.op { array.buffer().bytes() } else { 0 }
}

#[rustler::nif(schedule = "DirtyCpu")]
fn explain<'a>(env: Env<'a>, program: Term<'a>) -> Term<'a> {
    dirty(env, |_| Ok(read::<&Compiled>(program)?.cpu.explain().encode(env)))
}

/// `args` is an operand. The `donated` handles in it give up their arrays.
fn begin<'a>(
    caller: &Caller<'a>,
    program: Term<'a>,
    args: Term<'a>,
    donated: Term<'a>,
    device: Term<'a>,
    stream: Term<'a>,
) -> Result<Term<'a>> {
    let Compiled { cpu, gpu, queueing, taken } = read::<&Compiled>(program)?;
    let (donated, stream): (Vec<&Handle>, Option<&Stream>) = (read(donated)?, read(stream)?);
    caller.work_for(stream);
    if let Some(taken) = taken
        && donated.is_empty()
    {
        caller.try_inline_again(cpu.cost(), taken);
    }
    // The device may be that of the arguments. Work that is long on any leaves before reading them.
    let queueing = if donated.is_empty() { *queueing } else { f64::INFINITY };
    let least = cpu.cost().min(queueing);
    caller.spend(least)?;
    let timed = taken
        .as_ref()
        .filter(|taken| caller.may_try(cpu.cost(), taken))
        .map(|taken| (taken, Instant::now()));
    let (args, device) = arguments(caller, args, read(device)?, stream)?;
    let (program, cost) = if device == DeviceId::Cpu { (cpu, cpu.cost()) } else { (gpu, queueing) };
    caller.spend(cost - least)?;
    let machine = Machine::start(program.clone(), args)?;
    for handle in donated {
        handle.release();
    }
    let answer = step(caller, Run { machine, device, stream: stream.cloned(), pauses: 0 })?;
    if let (Some((taken, since)), DeviceId::Cpu) = (timed, device) {
        taken.ended(since);
    }
    Ok(answer)
}

/// Most arguments are handles of one device, for which no graph need be built.
fn arguments<'a>(
    caller: &Caller<'a>,
    args: Term<'a>,
    device: Option<DeviceId>,
    stream: Option<&Stream>,
) -> Result<(Vec<Array>, DeviceId)> {
    if let Some(gathered) = wire::gathered(caller, args, device)? {
        return Ok(gathered);
    }
    evaluate(caller, args, device, stream).map(|(arrays, device)| (arrays.into_vec(), device))
}

/// `{:done, results, {kernels, bytes_copied}}`, `{:callback, run, id, arguments}` or `{:paused, run}`.
fn step<'a>(caller: &Caller<'a>, mut run: Run) -> Result<Term<'a>> {
    let (env, device) = (caller.env, run.device);
    let step = caller.on(devices::queue(device, run.stream.as_ref())?, |cx| {
        let mut step = run.machine.run(cx)?;
        if let Step::Done(arrays) | Step::Callback { args: arrays, .. } = &mut step {
            for array in arrays.iter_mut().filter(|array| !is_settled(array, device)) {
                *array = settle(cx, array.clone())?;
            }
        }
        Result::Ok(step)
    })?;
    let pause = |run| ResourceArc::new(Paused(Mutex::new(Some(run))));
    Ok(match step {
        Step::Done(mut arrays) => {
            let Counters { kernels, bytes_copied, .. } = run.machine.counters();
            (atoms::done(), export(caller, &mut arrays, device), (kernels, bytes_copied))
                .encode(env)
        }
        Step::Callback { id, mut args } => {
            (atoms::callback(), pause(run), id, export(caller, &mut args, device)).encode(env)
        }
        Step::Yield => (atoms::paused(), pause(Run { pauses: run.pauses + 1, ..run })).encode(env),
    })
}

/// `answer` is an operand after a callback, and nil after a pause.
fn go_on<'a>(caller: &Caller<'a>, paused: Term<'a>, answer: Term<'a>) -> Result<Term<'a>> {
    let paused: &Paused = read(paused)?;
    let mut run = paused.take()?;
    match prepare(caller, &mut run, answer) {
        Err(refusal) if refusal.kind == ErrorKind::Cancelled => {
            *paused.lock() = Some(run);
            Err(refusal)
        }
        prepared => prepared.and_then(|()| step(caller, run)),
    }
}

fn prepare<'a>(caller: &Caller<'a>, run: &mut Run, answer: Term<'a>) -> Result<()> {
    caller.work_for(run.stream.as_ref());
    caller.spend(run.machine.program().cost())?;
    if run.device != DeviceId::Cpu || run.pauses > BRIEF_PAUSES {
        caller.block()?;
    }
    if atoms::nil() == answer {
        return caller.spend(INLINE_BUDGET);
    }
    let (results, _) = evaluate(caller, answer, Some(run.device), run.stream.as_ref())?;
    run.machine.resume(results.into_vec())
}

scheduled!(start, start_aside, start_dirty: begin(program, args, donated, device, stream));
scheduled!(resume, resume_aside, resume_dirty: go_on(paused, answer));

/// Frees a paused run's memory without waiting for the garbage collector.
#[rustler::nif(schedule = "DirtyIo")]
fn abandon<'a>(env: Env<'a>, run: Term<'a>) -> Term<'a> {
    dirty(env, |_| read::<&Paused>(run)?.take().map(|_| atoms::ok().encode(env)))
}
