//! Runs the same work on both devices.

use std::cell::RefCell;
use std::env;
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, TryLockError};
use std::time::Duration;

use tenrec_core::exec::{Machine, Program, Step};
use tenrec_core::{Array, Builder, Context, DeviceId, Graph, Result, Value, passes};
use tenrec_cpu::Cpu;
use tenrec_cuda::{Gpu, Options, Report, Stream};

use crate::arrays::assert_close;
use crate::standin;

pub static CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu::new(1).unwrap());
pub static GPU: LazyLock<&Gpu> = LazyLock::new(|| {
    if !is_real() {
        install_standin();
    }
    Gpu::open(0).unwrap()
});

/// Tests that count memory or kernels, or set a limit, have the GPU to themselves.
static TURN: RwLock<()> = RwLock::new(());

pub fn is_real() -> bool {
    env::var("TENREC_TEST_DEVICE").is_ok_and(|device| device == "cuda")
}

fn install_standin() {
    let directory = standin::load(&["libcuda.so", "libnvrtc.so", "libcublas.so"]);
    let on_path =
        || ["libnvrtc.so.13", "libnvrtc.so.12"].into_iter().find(|name| standin::open(name));
    let nvrtc = env::var("TENREC_TEST_NVRTC")
        .ok()
        .or_else(|| on_path().map(String::from))
        .unwrap_or_default();
    standin::say("These tests run on a CPU stand-in for CUDA, not on a GPU.");
    if nvrtc.is_empty() {
        standin::say(
            "SKIPPED: compiling for sm_80 and sm_90. Set TENREC_TEST_NVRTC to the path of libnvrtc.so.",
        );
    }
    // SAFETY: no C code reads the environment before the GPU is open.
    unsafe {
        env::set_var("TENREC_TEST_NVRTC", nvrtc);
        env::set_var("TENREC_CACHE_DIR", directory);
    }
}

pub fn host() -> Context<'static> {
    Context::new(&*CPU)
}

pub fn options() -> Options<'static> {
    Options { host: &*CPU, tf32: false, may_wait: true }
}

pub fn call<T>(
    stream: &Stream,
    options: Options,
    work: impl FnOnce(&Context) -> Result<T>,
) -> (Result<T>, Report) {
    stream.call(options, |call| work(&Context::new(call)))
}

thread_local! {
/// Held until the test ends, since its arrays outlive each call and count as active memory.
static SHARED_TURN: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
}

pub fn on_gpu<T>(work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
    SHARED_TURN.with_borrow_mut(|turn| {
        turn.get_or_insert_with(|| TURN.read().unwrap_or_else(PoisonError::into_inner));
    });
    call(GPU.default_stream().unwrap(), options(), work).0
}

pub fn alone<T>(work: impl FnOnce(&'static Stream) -> T) -> T {
    SHARED_TURN.set(None);
    // Queueing for the lock would keep out the threads that a running test starts and waits for.
    let _turn = loop {
        match TURN.try_write() {
            Ok(turn) => break turn,
            Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
        }
    };
    work(GPU.default_stream().unwrap())
}

pub fn graph(
    inputs: &[Array],
    define: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) -> Graph {
    let mut builder = Builder::new();
    let parameters: Vec<_> = inputs.iter().map(|input| builder.parameter(input.spec())).collect();
    let outputs = define(&mut builder, &parameters).unwrap();
    builder.finish(&outputs).unwrap()
}

pub fn optimized(graph: Graph) -> Graph {
    let passes::Optimized { cpu, gpu } = passes::optimize(graph, &host()).unwrap();
    gpu.unwrap_or(cpu)
}

pub fn program(graph: Graph) -> Arc<Program> {
    Arc::new(Program::new(graph))
}

pub fn execute(cx: &Context, program: &Arc<Program>, args: Vec<Array>) -> Result<Vec<Array>> {
    let mut machine = Machine::start(program.clone(), args)?;
    loop {
        if let Step::Done(outputs) = machine.run(cx)? {
            return Ok(outputs.into_vec());
        }
    }
}

/// Uniform host arrays stay where they are, as users' numbers do. Shape `[1]` asks for the device.
pub fn place(cx: &Context, inputs: &[Array]) -> Result<Vec<Array>> {
    let stays = |input: &Array| {
        input.device() != DeviceId::Cpu || input.uniform_bytes().is_some() && input.shape() != [1]
    };
    inputs
        .iter()
        .map(|input| if stays(input) { Ok(input.clone()) } else { cx.adopt(input.clone()) })
        .collect()
}

/// Checks that `work` gives the same arrays, or the same error, on both devices. Gives that error.
#[track_caller]
pub fn compare(
    tolerance: f64,
    inputs: &[Array],
    work: impl Fn(&Context, Vec<Array>) -> Result<Vec<Array>>,
) -> Option<String> {
    let expected = work(&host(), inputs.to_vec());
    let results = on_gpu(|cx| work(cx, place(cx, inputs)?));
    match (results, expected) {
        (Ok(results), Ok(expected)) => {
            for (i, (result, expected)) in results.into_iter().zip(&expected).enumerate() {
                let specs: Vec<_> = inputs.iter().map(|input| input.spec().to_string()).collect();
                assert_close(
                    &on_gpu(|cx| cx.to_host(result)).unwrap(),
                    expected,
                    tolerance,
                    &format!("output {i} for {specs:?}"),
                );
            }
            None
        }
        (Err(ours), Err(theirs)) => {
            assert_eq!(
                (ours.kind, ours.op, &ours.message),
                (theirs.kind, theirs.op, &theirs.message)
            );
            Some(ours.message)
        }
        (ours, theirs) => panic!("the GPU gave {:?} and the CPU {:?}", ours.err(), theirs.err()),
    }
}

fn compare_graph(tolerance: f64, inputs: &[Array], graph: Graph) -> Option<String> {
    let program = program(graph);
    compare(tolerance, inputs, |cx, args| execute(cx, &program, args))
}

/// Op by op.
#[track_caller]
pub fn agree(
    tolerance: f64,
    inputs: &[Array],
    define: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) {
    assert_eq!(compare_graph(tolerance, inputs, graph(inputs, define)), None);
}

/// After the compiler's passes.
#[track_caller]
pub fn agree_fused(
    tolerance: f64,
    inputs: &[Array],
    define: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) {
    assert_eq!(compare_graph(tolerance, inputs, optimized(graph(inputs, define))), None);
}

#[track_caller]
pub fn both_fail(
    message: &str,
    inputs: &[Array],
    define: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) {
    assert_eq!(compare_graph(0.0, inputs, graph(inputs, define)).as_deref(), Some(message));
}
