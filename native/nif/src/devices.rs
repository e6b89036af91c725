//! Finds devices, their streams and their memory. No other file names a kind of device's crate.

use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use rustler::{Encoder, Env, Resource, ResourceArc, Term};
use tenrec_core::memory::{HOST, HostMemory, Stats};
use tenrec_core::{Array, Device, DeviceId, Graph, Kernel, Node, Op, Result};
use tenrec_cpu::{Cpu, default_threads, simd_level};
use tenrec_cuda::{Gpu, Options};

use crate::caller::dirty;
use crate::terms::{FromTerm, atoms, device_term, expected, map_term, read};

/// Nanoseconds that a node of a graph may take to queue on a GPU.
const LAUNCH: f64 = 5_000.0;

/// A GPU's kernels that went through the CPU, with the bytes that each moved.
pub type Hosted = Vec<(&'static str, usize)>;

/// Where work goes.
#[derive(Clone, Copy)]
pub enum Queue<'a> {
    Cpu(&'a Cpu),
    Cuda { stream: &'a tenrec_cuda::Stream, tf32: bool },
}

impl Queue<'_> {
    /// Unless it `may_wait`, work on a GPU is cancelled where it would have to.
    pub fn visit<R>(
        self,
        may_wait: bool,
        hosted: &mut Hosted,
        work: impl FnOnce(&dyn Device) -> Result<R>,
    ) -> Result<R> {
        match self {
            Self::Cpu(cpu) => work(cpu),
            Self::Cuda { stream, tf32 } => {
                let options = Options { host: cpu()?, tf32, may_wait };
                let (result, report) = stream.call(options, |call| work(call));
                hosted.extend(report.hosted);
                result
            }
        }
    }
}

fn cpu() -> Result<&'static Cpu> {
    static CPU: OnceCell<Cpu> = OnceCell::new();
    CPU.get_or_try_init(|| Cpu::new(default_threads()?))
}

/// The device's default queue. The first call for a GPU may block.
pub fn get(id: DeviceId) -> Result<Queue<'static>> {
    Ok(match id {
        DeviceId::Cpu => Queue::Cpu(cpu()?),
        DeviceId::Cuda(ordinal) => {
            Queue::Cuda { stream: Gpu::open(ordinal)?.default_stream()?, tf32: false }
        }
    })
}

/// How long the calling thread will be busy with an eager graph, in nanoseconds.
pub fn cost(graph: &Graph, id: DeviceId) -> f64 {
    match id {
        DeviceId::Cpu => graph.cost(),
        DeviceId::Cuda(_) => queueing_cost(graph, &[]),
    }
}

/// The same on any GPU, with `args` for the parameters.
pub fn queueing_cost(graph: &Graph, args: &[Array]) -> f64 {
    let launches = |node: &Node| match node.op {
        Op::Constant(_) => 0,
        // Both factors may be packed, and cuBLAS is slower to call.
        Op::Kernel(Kernel::Dot { .. }) => 4,
        Op::Kernel(_) => 1,
        _ => node.args.len(),
    };
    if tenrec_cuda::will_wait(graph, args) {
        return f64::INFINITY;
    }
    graph.nodes().iter().map(launches).sum::<usize>() as f64 * LAUNCH
}

fn available() -> Vec<DeviceId> {
    let gpus = tenrec_cuda::describe().unwrap_or_default().iter().enumerate();
    let usable = gpus.filter(|(_, gpu)| gpu.check_usable().is_ok());
    [DeviceId::Cpu].into_iter().chain(usable.map(|(ordinal, _)| DeviceId::Cuda(ordinal))).collect()
}

/// The accounts of the host and of each GPU in use. Must not block.
pub fn memory() -> Vec<(DeviceId, Stats)> {
    let gpus = tenrec_cuda::opened().map(|gpu| (gpu.id, gpu.memory_stats()));
    [(DeviceId::Cpu, HOST.stats())].into_iter().chain(gpus).collect()
}

/// `None` restores the default.
pub fn set_limit(id: DeviceId, bytes: Option<usize>) -> Result<()> {
    match id {
        DeviceId::Cpu => HOST.ledger.set_limit(bytes.unwrap_or_else(HostMemory::default_limit)),
        DeviceId::Cuda(ordinal) => {
            let gpu = Gpu::open(ordinal)?;
            gpu.ledger().set_limit(bytes.unwrap_or(gpu.description.memory));
        }
    }
    Ok(())
}

pub fn reset_peaks() {
    HOST.ledger.reset_peak();
    tenrec_cuda::opened().for_each(|gpu| gpu.ledger().reset_peak());
}

/// Gives back cached memory that went unused for `idle`.
pub fn trim(idle: Duration) {
    HOST.trim(idle);
    // A GPU that has failed says so to whoever uses it next.
    tenrec_cuda::opened().for_each(|gpu| _ = gpu.trim(idle));
}

/// A queue of work apart from its device's default one.
#[derive(Clone)]
pub enum Stream {
    Cpu(Arc<Cpu>),
    Cuda { stream: Arc<tenrec_cuda::Stream>, tf32: bool },
}

#[rustler::resource_impl]
impl Resource for Stream {}

impl Stream {
    /// Tells it from every other live stream.
    pub fn address(&self) -> usize {
        match self {
            Self::Cpu(cpu) => Arc::as_ptr(cpu).addr(),
            Self::Cuda { stream, .. } => Arc::as_ptr(stream).addr(),
        }
    }
}

impl<'a> FromTerm<'a> for &'a Stream {
    fn from_term(term: Term<'a>) -> Result<Self> {
        term.try_get_resource().ok_or_else(|| expected("a stream made on this node", term))
    }
}

/// The queue for work on `id`: the stream if it is on that device, else the default.
pub fn queue(id: DeviceId, stream: Option<&Stream>) -> Result<Queue<'_>> {
    match stream {
        Some(Stream::Cpu(cpu)) if id == DeviceId::Cpu => Ok(Queue::Cpu(cpu)),
        Some(&Stream::Cuda { ref stream, tf32 }) if id == stream.device() => {
            Ok(Queue::Cuda { stream, tf32 })
        }
        _ => get(id),
    }
}

#[rustler::nif(schedule = "DirtyIo")]
fn devices(env: Env) -> Term {
    dirty(env, |_| {
        Ok(available().into_iter().map(|id| device_term(env, id)).collect::<Vec<_>>().encode(env))
    })
}

/// What `mix tenrec.doctor` prints. Each library, and the list of GPUs, is `{:ok | :error, _}`.
#[rustler::nif(schedule = "DirtyIo")]
fn survey(env: Env) -> Term {
    dirty(env, |_| {
        let libraries = tenrec_cuda::survey()?.map(|(name, found)| {
            (name, found.map(|version| version.to_string()).map_err(|error| error.message))
        });
        let gpus = tenrec_cuda::describe().map_err(|error| error.message).map(|all| {
            all.iter().map(|gpu| (&gpu.name, gpu.memory, gpu.capability)).collect::<Vec<_>>()
        });
        let fields = [
            ("simd", simd_level()?.name().encode(env)),
            ("threads", cpu()?.threads().encode(env)),
            ("libraries", libraries[..].encode(env)),
            ("gpus", gpus.encode(env)),
        ];
        Ok(map_term(env, &fields))
    })
}

#[rustler::nif(schedule = "DirtyIo")]
fn open_device<'a>(env: Env<'a>, device: Term<'a>) -> Term<'a> {
    dirty(env, |_| get(read(device)?).map(|_| atoms::ok().encode(env)))
}

#[rustler::nif(schedule = "DirtyIo")]
fn new_stream<'a>(env: Env<'a>, device: Term<'a>, threads: Term<'a>, tf32: Term<'a>) -> Term<'a> {
    dirty(env, |_| {
        let (threads, tf32): (Option<usize>, bool) = (read(threads)?, read(tf32)?);
        let stream = match read(device)? {
            DeviceId::Cpu => {
                Stream::Cpu(Cpu::new(threads.map_or_else(default_threads, Ok)?)?.into())
            }
            DeviceId::Cuda(ordinal) => {
                Stream::Cuda { stream: tenrec_cuda::Stream::new(Gpu::open(ordinal)?)?.into(), tf32 }
            }
        };
        Ok(ResourceArc::new(stream).encode(env))
    })
}

#[rustler::nif(schedule = "DirtyIo")]
fn synchronize<'a>(env: Env<'a>, device: Term<'a>, stream: Term<'a>) -> Term<'a> {
    dirty(env, |_| {
        if let Queue::Cuda { stream, .. } = queue(read(device)?, read(stream)?)? {
            stream.synchronize()?;
        }
        Ok(atoms::ok().encode(env))
    })
}
