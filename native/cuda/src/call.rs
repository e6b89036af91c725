//! One visit to a stream, as the engine's device.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tenrec_core::{
    Array, Buffer, Context, DType, Device, DeviceId, Error, ErrorKind, Graph, Kernel, Memo, Op,
    Result, Shift, Spec,
};

use crate::batch::Site;
use crate::checked::Verdict;
use crate::driver::cu;
use crate::faults::{Explanation, Pending, Slot};
use crate::gpu::lock;
use crate::operand::Operand;
use crate::{Stream, memory, ops};

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The CPU device, for the kernels that run there and for packing strided host arrays.
    pub host: &'a dyn Device,
    /// Whether f32 matrix products may round their operands to TF32.
    pub tf32: bool,
    /// False on a thread that must not wait for the GPU or the compiler; see [`Report::gave_up`].
    pub may_wait: bool,
}

/// What a call did besides its work.
#[derive(Debug, Default)]
pub struct Report {
    /// The kernels that went through the CPU, each with the bytes moved to and fro.
    pub hosted: Vec<(&'static str, usize)>,
    /// Whether the call failed only because it would have had to wait.
    pub gave_up: bool,
}

pub struct Call<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) options: Options<'a>,
    pending: Mutex<Pending>,
    hosted: Mutex<Vec<(&'static str, usize)>>,
    gave_up: AtomicBool,
    /// The last node of a program that launched a kernel. Zero for eager work.
    site: AtomicUsize,
}

/// Whether running the graph is likely to wait, so that trying it without would be wasted.
pub fn will_wait(graph: &Graph, args: &[Array]) -> bool {
    let ops = || graph.nodes().iter().map(|node| &node.op);
    let constants =
        || ops().filter_map(|op| if let Op::Constant(array) = op { Some(array) } else { None });
    let is_checked = |array: &Array| {
        memory::with_checks(array.buffer(), |checks| checks.passed().next().is_some()) == Some(true)
    };
    let kernels =
        ops().filter_map(|op| if let Op::Kernel(kernel) = op { Some(kernel) } else { None });
    kernels.enumerate().any(|(earlier, kernel)| match kernel {
        // Only a new kind of large product waits. Trying that wastes its packing, and what came before it.
        Kernel::Dot { .. } => earlier > 0,
        Kernel::Gather(_) | Kernel::Scatter { .. } => !constants().chain(args).any(is_checked),
        Kernel::Fft { .. } | Kernel::Factor(_) => true,
        _ => false,
    })
}

impl Stream {
    /// Lets `work` queue kernels, on this thread only. They may still be running on return, but
    /// any bad index or divisor among them has been found, and is the error.
    pub fn call<T>(
        &self,
        options: Options,
        work: impl FnOnce(&Call) -> Result<T>,
    ) -> (Result<T>, Report) {
        let call = Call {
            stream: self,
            options,
            pending: Mutex::default(),
            hosted: Mutex::default(),
            gave_up: false.into(),
            site: 0.into(),
        };
        let _slow = options.may_wait.then(|| self.gpu.slow_calls.clone());
        let failures = lock(&self.queue.batch).failures();
        let result = self.gpu.bind().and_then(|()| work(&call));
        let launched =
            self.queue.flushed().and_then(|_| lock(&self.queue.batch).check_since(failures));
        // A fault came before any error that the host met, and may be its cause.
        let result = launched.and(call.settle()).and(result);
        let hosted = std::mem::take(&mut *lock(&call.hosted));
        (result, Report { hosted, gave_up: call.gave_up.into_inner() })
    }
}

impl Call<'_> {
    /// Comes before anything that can take long.
    pub(crate) fn may_wait(&self) -> Result<()> {
        if self.options.may_wait {
            return Ok(());
        }
        self.gave_up.store(true, Relaxed);
        Err(Error::new(ErrorKind::Cancelled, "the call would have to wait"))
    }

    pub(crate) fn watch(
        &self,
        explain: Explanation,
        launch: impl FnOnce(Slot) -> Result<()>,
    ) -> Result<()> {
        self.may_wait()?;
        lock(&self.pending).watch(self.stream, explain, launch)
    }

    /// Passed once the last watched launch is known to have found no fault.
    pub(crate) fn verdict(&self) -> Verdict {
        lock(&self.pending).verdict()
    }

    pub(crate) fn site(&self) -> Option<Site> {
        Some(Site(self.site.load(Relaxed))).filter(|site| site.0 != 0)
    }

    fn settle(&self) -> Result<()> {
        lock(&self.pending).settle(self.stream)
    }

    pub(crate) fn note_hosted(&self, kernel: &'static str, bytes: usize) {
        lock(&self.hosted).push((kernel, bytes));
    }

    /// How many threads it takes to fill the GPU.
    pub(crate) fn capacity(&self) -> usize {
        self.stream.gpu.description.multiprocessors * 2048
    }

    /// A row-major operand with arbitrary contents.
    pub(crate) fn scratch(&self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let spec = Spec::new(dtype, shape)?;
        Ok(Operand::from(&Array::new(self.allocate(spec.bytes())?, &spec)))
    }

    /// The array in device memory, for kernels that take no scalar parameters.
    pub(crate) fn resident(&self, array: &Array) -> Result<Operand> {
        Ok(Operand::from(&Context::new(self).adopt(array.clone())?))
    }

    /// # Safety
    /// `from` is `bytes` of host memory, and `to` as many on the device that nothing else uses.
    pub(crate) unsafe fn send(&self, to: u64, from: *const u8, bytes: usize) -> Result<()> {
        self.may_wait()?;
        // SAFETY: passed on from the caller; waiting keeps the source alive until it has been read.
        unsafe { cu!(cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.stream.queue.flushed()?)) }?;
        self.stream.queue.synchronize()
    }

    fn order<'b>(
        &self,
        read: impl IntoIterator<Item = &'b Array>,
        written: &[Array],
    ) -> Result<()> {
        let queue = self.stream.queue;
        read.into_iter().try_for_each(|array| memory::before_reading(array.buffer(), queue))?;
        written.iter().try_for_each(|array| memory::before_writing(array.buffer(), queue))
    }
}

impl Device for Call<'_> {
    fn id(&self) -> DeviceId {
        self.stream.device()
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        memory::allocate(self, bytes)
    }

    fn upload(&self, cx: &Context, array: &Array) -> Result<Array> {
        let distinct = array.without_broadcast();
        let copy = cx.allocate(&distinct.spec())?;
        if distinct.size() == 1 {
            ops::copy(self, &copy, &distinct, None)?;
        } else if distinct.size() > 0 {
            self.may_wait()?;
            let dense = Context { device: self.options.host, ..*cx }.dense(&distinct)?;
            // SAFETY: both are row-major with one spec, and the copy is new.
            unsafe { self.send(copy.address() as u64, dense.address(), dense.bytes()) }?;
        }
        copy.broadcast_to(array.shape())
    }

    fn download(&self, cx: &Context, array: &Array) -> Result<Array> {
        self.may_wait()?;
        self.settle()?;
        let dense = cx.dense(&array.without_broadcast())?;
        self.order([&dense], &[])?;
        let (copy, queue) =
            (Array::new(Buffer::host(dense.bytes())?, &dense.spec()), self.stream.queue);
        if dense.size() > 0 {
            // A copy to pageable memory would wait inside the driver, holding up other threads.
            queue.synchronize()?;
            // SAFETY: both are row-major with one spec, and the copy is not touched before the wait.
            unsafe {
                cu!(cuMemcpyDtoHAsync_v2(
                    copy.address().cast(),
                    dense.address() as u64,
                    dense.bytes(),
                    queue.flushed()?
                ))
            }?;
            queue.synchronize()?;
        }
        copy.broadcast_to(array.shape())
    }

    unsafe fn copy(&self, _: &Context, to: &Array, from: &Array) -> Result<()> {
        self.order([from], std::slice::from_ref(to))?;
        ops::copy(self, to, from, None)
    }

    unsafe fn copy_shifted(
        &self,
        _: &Context,
        to: &Array,
        from: &Array,
        shift: &Shift,
    ) -> Result<()> {
        self.order(
            shift.starts.iter().map(|start| &start.value).chain([from]),
            std::slice::from_ref(to),
        )?;
        ops::copy(self, to, from, Some(shift))
    }

    unsafe fn launch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
    ) -> Result<()> {
        self.order(args, outs)?;
        ops::run(self, cx, kernel, args, outs)
    }

    unsafe fn relaunch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
        memo: &Memo,
    ) -> Result<()> {
        self.site.store(Site::of(memo).0, Relaxed);
        // SAFETY: passed on from the caller.
        unsafe { self.launch(cx, kernel, args, outs) }
    }
}
