//! Runs calls on devices with several numbers of threads, and insists on the same bits from each.

use std::sync::LazyLock;

use tenrec_core::exec::run_once;
use tenrec_core::{Array, Builder, Context, Device, Graph, Kernel, Result, Spec, Value};
use tenrec_cpu::Cpu;

use crate::tensor::{Tensor, elements};

pub static DEVICES: LazyLock<[Cpu; 3]> =
    LazyLock::new(|| [1, 2, 5].map(|threads| Cpu::new(threads).unwrap()));

pub fn graph<const N: usize>(
    args: [&Array; N],
    call: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
) -> Result<Graph> {
    let mut builder = Builder::new();
    let args = args.map(|arg| builder.constant(arg.clone()));
    let result = call(&mut builder, args)?;
    builder.finish(&[result])
}

/// For calls that only make a view.
pub fn view(array: &Array, call: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Array {
    let graph = graph([array], |builder, [x]| call(builder, x)).unwrap();
    run_once(&Context::new(&DEVICES[0]), &graph).unwrap().remove(0)
}

pub fn try_run<const N: usize>(
    args: [&Array; N],
    call: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
) -> Result<Tensor> {
    let graph = graph(args, call)?;
    Ok(on_each_device(&|cx| Ok(run_once(cx, &graph)?.into_vec()))?.remove(0))
}

#[track_caller]
pub fn run<const N: usize>(
    args: [&Array; N],
    call: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
) -> Tensor {
    try_run(args, call).unwrap()
}

/// For kernels that only the compiler's passes make.
pub fn launch(kernel: &Kernel, args: &[Array], outs: &[Spec]) -> Vec<Tensor> {
    let launch = |cx: &Context| {
        let outs = outs.iter().map(|spec| cx.allocate(spec)).collect::<Result<Vec<_>>>()?;
        // SAFETY: the tests describe their kernels as the builder would, and the outputs are new.
        unsafe { cx.device.launch(cx, kernel, args, &outs) }?;
        Ok(outs)
    };
    on_each_device(&launch).unwrap()
}

/// Recycled memory may already hold the right answer, so this one is spoiled first.
struct Spoiling<'a>(&'a Cpu);

impl Device for Spoiling<'_> {
    fn id(&self) -> tenrec_core::DeviceId {
        self.0.id()
    }

    fn allocate(&self, bytes: usize) -> Result<tenrec_core::Buffer> {
        let buffer = self.0.allocate(bytes)?;
        // SAFETY: the buffer is new.
        unsafe { buffer.address().write_bytes(0xFE, bytes) };
        Ok(buffer)
    }

    fn upload(&self, cx: &Context, array: &Array) -> Result<Array> {
        self.0.upload(cx, array)
    }

    fn download(&self, cx: &Context, array: &Array) -> Result<Array> {
        self.0.download(cx, array)
    }

    unsafe fn copy(&self, cx: &Context, to: &Array, from: &Array) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.0.copy(cx, to, from) }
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
        unsafe { self.0.launch_on_copy(cx, kernel, args, from, out) }
    }

    unsafe fn launch(
        &self,
        cx: &Context,
        kernel: &Kernel,
        args: &[Array],
        outs: &[Array],
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.0.launch(cx, kernel, args, outs) }
    }
}

fn on_each_device(work: &dyn Fn(&Context) -> Result<Vec<Array>>) -> Result<Vec<Tensor>> {
    let [first, others @ ..] = DEVICES.each_ref().map(|cpu| work(&Context::new(&Spoiling(cpu))));
    let bytes = |array: &Array| array.host_bytes().map_or_else(|| elements(array), <[u8]>::to_vec);
    for other in others {
        match (&first, &other) {
            (Ok(first), Ok(other)) => {
                // Which of two NaNs an instruction passes on is not defined.
                for (a, b) in first.iter().zip(other).filter(|(a, b)| bytes(a) != bytes(b)) {
                    println!("comparing the results of different numbers of threads");
                    Tensor::of(b).assert_identical(&Tensor::of(a));
                }
            }
            (a, b) => assert_eq!(
                a.as_ref().err().map(|e| e.to_string()),
                b.as_ref().err().map(|e| e.to_string())
            ),
        }
    }
    Ok(first?.iter().map(Tensor::of).collect())
}
