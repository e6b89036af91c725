//! Tenrec's CPU device.

mod copy;
mod dot;
mod element;
mod eval;
mod grid;
mod map;
mod math;
mod reduce;
mod scratch;
mod settings;
mod simd;
mod tile;
mod walk;
mod workers;

pub use settings::{default_threads, simd_level};
pub use simd::Level;

use tenrec_core::{Array, Buffer, Context, Device, DeviceId, Kernel, Result, invalid};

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

    unsafe fn launch(&self, cx: &Context, kernel: &Kernel, args: &[Array], outs: &[Array]) -> Result<()> {
        let workers = &Workers::new(&self.pool, cx);
        // SAFETY: every kernel asks for just what the caller of `launch` promises.
        unsafe {
            match kernel {
                Kernel::Map { expr, shape } => map::run(workers, expr, shape, args, outs),
                Kernel::Reduce { expr, shape, fold, .. } => {
                    reduce::run(workers, expr, shape, *fold, args, &outs[0])
                }
                Kernel::Dot { batch, contracted, epilogue } => {
                    dot::run(workers, *batch, *contracted, epilogue.as_ref(), args, &outs[0])
                }
                other => Err(invalid!("the CPU device does not run {other:?} yet")),
            }
        }
    }
}
