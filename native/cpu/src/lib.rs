//! Tenrec's CPU device.

mod arg_extreme;
mod contest;
mod copy;
mod dot;
mod element;
mod eval;
mod extreme;
mod factor;
mod fft;
mod grid;
mod groups;
mod indexing;
mod iota;
mod map;
mod math;
mod reduce;
mod scan;
mod scratch;
mod settings;
mod setup;
mod simd;
mod sort;
mod stencil;
mod streaming;
mod survey;
mod tile;
mod transpose;
mod walk;
mod window_scatter;
mod workers;

pub use settings::{default_threads, simd_level};
pub use simd::Level;

use std::sync::LazyLock;

use tenrec_core::{Array, Buffer, Context, Device, DeviceId, Kernel, Memo, Result, Routine};

use setup::Setup;
use workers::{Pool, Workers};

/// The host's processors, with a pool of threads of its own.
pub struct Cpu {
    pool: Pool,
}

impl Cpu {
    pub fn new(threads: usize) -> Result<Self> {
        simd::select(simd_level()?);
        Ok(Self { pool: Pool::new(threads)? })
    }

    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// Gives `work` the calling thread alone, and never cancels it.
    fn alone<R>(work: impl FnOnce(&Workers) -> R) -> R {
        static CPU: LazyLock<Cpu> =
            LazyLock::new(|| Cpu { pool: Pool::new(1).expect("one thread") });
        work(&Workers::new(&CPU.pool, &Context::new(&*CPU)))
    }
}

impl Device for Cpu {
    fn id(&self) -> DeviceId {
        DeviceId::Cpu
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Buffer::host(bytes)
    }

    fn upload(&self, _: &Context, array: &Array) -> Result<Array> {
        Ok(array.clone())
    }

    fn download(&self, _: &Context, array: &Array) -> Result<Array> {
        Ok(array.clone())
    }

    unsafe fn copy(&self, cx: &Context, to: &Array, from: &Array) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { copy::run(&Workers::new(&self.pool, cx), to, from) }
    }

    unsafe fn launch_on_copy(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        from: &Array,
        out: &Array,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            if let Kernel::Scatter { indexing, add } = kernel {
                return indexing::scatter(
                    &Workers::new(&self.pool, cx),
                    indexing,
                    *add,
                    args,
                    Some(from),
                    out,
                );
            }
            self.copy(cx, out, from)?;
            self.launch(cx, kernel, args, std::slice::from_ref(out))
        }
    }

    unsafe fn relaunch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
        memo: &Memo,
    ) -> Result<()> {
        // SAFETY: passed on from the caller; the specs are the same each time, and so are the strides.
        unsafe {
            let workers = &Workers::new(&self.pool, cx);
            if let Kernel::Dot { batch, contracted, epilogue: Some(epilogue) } = kernel {
                let (epilogue, memo) = (Some(epilogue), Some(memo));
                return dot::run(workers, [*batch, *contracted], epilogue, args, &outs[0], memo);
            }
            let setup = Setup::kept(memo, args, || Setup::new(kernel, args, outs));
            let outcome = setup.and_then(|setup| setup.run(workers, args, outs));
            outcome.unwrap_or_else(|| self.launch(cx, kernel, args, outs))
        }
    }

    unsafe fn routine(&self, kernel: &Kernel, args: &[Array], outs: &[Array]) -> Option<Routine> {
        match Setup::new(kernel, args, outs)? {
            Setup::Routine(routine) => Some(routine),
            _ => None,
        }
    }

    unsafe fn copy_routine(&self, to: &Array, from: &Array) -> Option<Routine> {
        copy::routine(to, from)
    }

    unsafe fn launch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
    ) -> Result<()> {
        let workers = &Workers::new(&self.pool, cx);
        // SAFETY: every kernel asks for just what the caller of `launch` promises.
        unsafe {
            match kernel {
                Kernel::Map { expr, shape } => map::run(workers, expr, shape, args, outs),
                Kernel::Reduce { expr, shape, fold, .. } => {
                    reduce::run(workers, expr, shape, *fold, args, &outs[0])
                }
                Kernel::Dot { batch, contracted, epilogue } => dot::run(
                    workers,
                    [*batch, *contracted],
                    epilogue.as_ref(),
                    args,
                    &outs[0],
                    None,
                ),
                Kernel::DotPair { between } => dot::pair::run(workers, between, args, &outs[0]),
                Kernel::Iota => iota::run(workers, &outs[0]),
                Kernel::ArgExtreme { largest, last_tie } => {
                    arg_extreme::run(workers, *largest, *last_tie, &args[0], &outs[0])
                }
                Kernel::Scan(fold) => scan::run(workers, *fold, &args[0], &outs[0]),
                Kernel::Sort { descending, positions, .. } => {
                    sort::run(workers, *descending, *positions, &args[0], &outs[0])
                }
                Kernel::Gather(indexing) => indexing::gather(workers, indexing, args, &outs[0]),
                Kernel::Scatter { indexing, add } => {
                    indexing::scatter(workers, indexing, *add, args, None, &outs[0])
                }
                Kernel::WindowScatter { largest, window, steps, low } => {
                    window_scatter::run(workers, *largest, (window, steps, low), args, &outs[0])
                }
                Kernel::Fft { inverse } => fft::run(workers, *inverse, &args[0], &outs[0]),
                Kernel::Factor(which) => factor::run(workers, *which, args, outs),
            }
        }
    }
}
