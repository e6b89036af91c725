//! Each of the engine's kernels, as launches.

mod dot;
mod grouping;
mod hosted;
mod indexing;
mod map;
mod radix;
mod reduce;
mod rows;
mod scan;
mod sort;
mod thin_dot;
mod window_scatter;

use smallvec::SmallVec;
use tenrec_core::{Array, Context, Kernel, Result};

pub use map::copy;

use crate::Call;
use crate::launch::{Launch, Params};
use crate::memory::WIDEST_ACCESS;
use crate::operand::Operand;
use crate::source::{Setting, Source, Template};

type Operands = SmallVec<[Operand; 4]>;

fn operands<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Operands {
    arrays.into_iter().map(Operand::from).collect()
}

pub fn run(
    call: &Call,
    cx: &Context,
    kernel: &Kernel,
    args: &[Array],
    outs: &[Array],
) -> Result<()> {
    let out = &outs[0];
    match kernel {
        Kernel::Map { expr, shape } if expr.has_rows() => {
            rows::run(call, expr, shape, &operands(args.iter().chain(outs)))
        }
        Kernel::Map { expr, shape } => {
            map::run(call, expr, shape, &operands(args.iter().chain(outs)))
        }
        Kernel::Reduce { expr, shape, fold, axes } => {
            reduce::values(call, expr, shape, *fold, axes, args, out)
        }
        Kernel::ArgExtreme { largest, last_tie } => {
            reduce::extreme(call, *largest, *last_tie, &args[0], out)
        }
        Kernel::Iota => iota(call, out),
        Kernel::Scan(fold) => scan::run(call, *fold, &call.resident(&args[0])?, &out.into()),
        Kernel::Sort { descending, positions, keep } => {
            sort::run(call, *descending, *positions, *keep, &args[0], out)
        }
        Kernel::Dot { batch, contracted, epilogue } => {
            dot::run(call, *batch, *contracted, epilogue.as_ref(), args, out)
        }
        Kernel::Gather(indexing) => indexing::gather(call, indexing, args, out),
        Kernel::Scatter { indexing, add } => indexing::scatter(call, indexing, *add, args, out),
        Kernel::WindowScatter { largest, window, steps, low } => {
            window_scatter::run(call, *largest, window, steps, low, args, out)
        }
        Kernel::DotPair { .. } => unreachable!("only the CPU's programs pair products"),
        Kernel::Fft { .. } | Kernel::Factor(_) => hosted::run(call, cx, kernel, args, outs),
    }
}

fn iota(call: &Call, out: &Array) -> Result<()> {
    let (groups, mut params) = (out.bytes().div_ceil(WIDEST_ACCESS), Params::default());
    params.word(out.address() as u64).count(groups);
    call.queue(Launch::per_thread(
        Source::new(Template::Iota).with("TYPE", Setting::Type(out.dtype())),
        groups,
        params,
    ))
}
