//! FFTs and decompositions, which go through the CPU.

use tenrec_core::op::Factor;
use tenrec_core::{Array, Context, Kernel, Result};

use crate::Call;

pub fn run(
    call: &Call,
    cx: &Context,
    kernel: &Kernel,
    args: &[Array],
    outs: &[Array],
) -> Result<()> {
    call.may_wait()?;
    let host = Context { device: call.options.host, ..*cx };
    let host_args = args.iter().map(|arg| cx.to_host(arg.clone())).collect::<Result<Vec<_>>>()?;
    let host_outs =
        outs.iter().map(|out| host.allocate(&out.spec())).collect::<Result<Vec<_>>>()?;
    // SAFETY: these have the specs of the node's own arrays, and the outputs are new.
    unsafe { host.device.launch(&host, kernel, &host_args, &host_outs) }?;
    for (out, result) in outs.iter().zip(&host_outs).filter(|(out, _)| out.size() > 0) {
        // SAFETY: both are row-major with one spec, and the output is this kernel's alone.
        unsafe { call.send(out.address() as u64, result.address(), result.bytes()) }?;
    }
    call.note_hosted(name(kernel), args.iter().chain(outs).map(Array::bytes).sum());
    Ok(())
}

fn name(kernel: &Kernel) -> &'static str {
    match kernel {
        Kernel::Factor(Factor::Cholesky) => "cholesky",
        Kernel::Factor(Factor::Solve) => "solve",
        Kernel::Factor(Factor::TriangularSolve { .. }) => "triangular_solve",
        Kernel::Factor(Factor::Qr) => "qr",
        Kernel::Factor(Factor::Lu) => "lu",
        Kernel::Factor(Factor::Eigh) => "eigh",
        Kernel::Factor(Factor::Svd { .. }) => "svd",
        Kernel::Factor(Factor::Determinant) => "determinant",
        Kernel::Fft { inverse: true } => "ifft",
        _ => "fft",
    }
}
