//! Matrix products. They read any view directly, so a convolution never copies its windows.
//!
//! The method, and the order in which each sum is added up, never depend on the number of threads.

mod blocked;
mod complex;
mod correlation;
mod epilogue;
mod few_rows;
pub mod narrow;
mod pack;
pub mod pair;
mod panel;
mod pass;
pub mod product;
pub mod short;
mod small;
mod strips;
mod tiny;
mod twins;
mod unpacked;
pub mod vector;
mod winograd;

use std::slice;

use epilogue::Epilogue;
use num_complex::{Complex32, Complex64};
use pack::GROUP;
use product::{A, B, Product, step};
use smallvec::SmallVec;
use tenrec_core::expr::{Expr, Fold};
use tenrec_core::layout::Dim;
use tenrec_core::{Array, Axes, DType, Memo, Result, Shape, Spec};
use unpacked::Runs;
use winograd::Convolution;

use crate::setup::Setup;
use crate::workers::{Shared, Workers};
use crate::{copy, map, reduce, stencil};

/// Longer sums take several rounds of tasks, which bounds the time to notice a cancellation.
/// A step of a sum costs more in a block than in a few rows, and more again with complex numbers.
const FEW_ROWS_ROUND: usize = 1 << 14;
const BLOCKED_ROUND: usize = 1 << 12;
const COMPLEX_ROUND: usize = 1 << 10;

const FEW_RESULTS_SIDE: usize = 192;
const FEWEST_SECTIONED_STEPS: usize = 2048;
/// Broadcast operands can have any number of steps, and no memory to compare this with.
const MOST_SECTIONS_BYTES: usize = 32 << 20;
/// A larger copy of B would not stay in the cache.
const MOST_GATHERED_BYTES: usize = 4 << 20;

/// # Safety
/// As for [`tenrec_core::Device::launch`], and with a `memo` as for [`tenrec_core::Device::relaunch`].
pub unsafe fn run(
    workers: &Workers,
    [batch, contracted]: [usize; 2],
    epilogue: Option<&Expr>,
    args: &[Array],
    out: &Array,
    memo: Option<&Memo>,
) -> Result<()> {
    if let Some(convolution) = Convolution::find(args, batch, contracted) {
        // SAFETY: passed on from the caller.
        if unsafe { winograd::run(workers, &convolution, epilogue, &args[2..], out) }? {
            return Ok(());
        }
    }
    let mut product = Product::new(&args[0], &args[1], batch, contracted);
    if let Some(runs) = Runs::find(&product, &args[1]) {
        let fused = epilogue.and_then(|expr| Epilogue::of_product(expr, &product, &args[2..], out));
        if fused.is_some() == epilogue.is_some() {
            // SAFETY: passed on from the caller.
            return unsafe { runs.run(workers, fused.as_ref(), out) };
        }
    }
    if small::suits(&product, args) {
        let sums = if epilogue.is_some() {
            workers.cx.allocate(&Spec::new(DType::F32, out.shape())?)?
        } else {
            out.clone()
        };
        // SAFETY: passed on from the caller, and the sums are the output or new.
        unsafe {
            if small::run(workers, &product, [batch, contracted], args, &sums)? {
                return epilogue
                    .map_or(Ok(()), |_| finish(workers, sums, epilogue, &args[2..], out, memo));
            }
        }
    }
    let dense_a = is_better_transposed_first(&product, &args[0])
        .then(|| workers.cx.dense(&args[0]))
        .transpose()?;
    let dense_b = is_better_gathered_first(&product, &args[1])
        .then(|| workers.cx.dense(&args[1]))
        .transpose()?;
    let [a, b] = [dense_a.as_ref().unwrap_or(&args[0]), dense_b.as_ref().unwrap_or(&args[1])];
    if dense_a.is_some() || dense_b.is_some() {
        product = Product::new(a, b, batch, contracted);
    }
    let has_windows = has_scattered_windows(&product, b);
    let turned = has_windows || is_better_turned(&product);
    if !turned {
        twins::try_pairing(workers, &mut product, [a, b])?;
    }
    let lane = args[0].dtype().lane();
    // SAFETY: passed on from the caller; the intermediate array is new and has the product's size.
    unsafe {
        if epilogue.is_none() && !turned {
            return multiply(workers, product, None, out);
        }
        let in_strips = !lane.is_complex()
            && !turned
            && product.n > 1
            && Method::of(&product) == Method::Blocked;
        let holds_sums = out.dtype().width() == lane.width() || blocked::is_one_pass(&product);
        let in_strips = epilogue.filter(|_| in_strips && holds_sums);
        if let Some(fused) =
            in_strips.and_then(|expr| Epilogue::of_product(expr, &product, &args[2..], out))
        {
            return multiply(workers, product, Some(&fused), out);
        }
        let (mut shape, rows) = (Shape::from_slice(out.shape()), product.row_axes.clone());
        let mut axes: Axes = (0..shape.len()).collect();
        if turned {
            product.transpose();
            if has_windows {
                product.stack_rows();
            }
            shape[rows.start..].rotate_left(rows.len());
            axes[rows.start..].rotate_right(rows.len());
        }
        let sums = workers.cx.allocate(&Spec::new(lane, &shape)?)?;
        multiply(workers, product, None, &sums)?;
        let sums = if turned { sums.transposed(axes) } else { sums };
        finish(workers, sums, epilogue, &args[2..], out, memo)
    }
}

/// Makes the output from sums that were kept apart, and the epilogue's `others`.
///
/// # Safety
/// As for [`run`].
unsafe fn finish(
    workers: &Workers,
    sums: Array,
    epilogue: Option<&Expr>,
    others: &[Array],
    out: &Array,
    memo: Option<&Memo>,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        let Some(expr) = epilogue else { return copy::run(workers, out, &sums) };
        let inputs: SmallVec<[Array; 4]> =
            [sums].into_iter().chain(others.iter().cloned()).collect();
        let (shape, outs) = (out.shape(), slice::from_ref(out));
        let set_up = || map::set_up(expr, shape, &inputs, outs);
        let setup = memo.and_then(|memo| Setup::kept(memo, &inputs, set_up));
        let outcome = setup.and_then(|setup| setup.run(workers, &inputs, outs));
        outcome.unwrap_or_else(|| map::run(workers, expr, shape, &inputs, outs))
    }
}

/// A transposed A would be packed again for each block of columns. Windows would grow in a copy.
fn is_better_transposed_first(product: &Product, a: &Array) -> bool {
    product.has_transposed_a()
        && product.m.min(product.k) >= 128
        && product.n >= 512
        && a.bytes() <= a.buffer().bytes()
}

/// A B with gaps both ways would be packed an element at a time, which few rows do not repay.
fn is_better_gathered_first(product: &Product, b: &Array) -> bool {
    let has_gaps = |dims: &[Dim]| dims.len() == 1 && step(dims, B).abs() > 1;
    product.m <= 4
        && has_gaps(&product.depth)
        && has_gaps(&product.cols)
        && b.bytes() <= MOST_GATHERED_BYTES
}

fn is_better_turned(product: &Product) -> bool {
    has_large_dense_columns(product) || has_few_long_columns(product)
}

/// Only B is packed, so large weights with dense columns are better read in place as A.
fn has_large_dense_columns(product: &Product) -> bool {
    let dense_columns =
        matches!(product.b.dtype, DType::F32 | DType::F64) && step(&product.depth, B) == 1;
    let most_rows = if product.depth.len() > 1 { 256 } else { 128 };
    dense_columns
        && (17..=most_rows).contains(&product.m)
        && product.n >= product.m
        && product.k >= 512
}

/// With channels first, B is a convolution's windows. Where neither their places nor their taps make
/// long runs, they would be packed an element at a time, so they too are better read in place as A.
fn has_scattered_windows(product: &Product, b: &Array) -> bool {
    let &Product { m, k, n, .. } = product;
    let is_run = |dims: &[Dim], least| {
        dims.last().is_none_or(|dim| {
            dim.strides[B] == 1 && (dim.size >= least || dim.size.is_multiple_of(GROUP))
        })
    };
    // The results are then transposed, and the filters are packed.
    let repays = m > 1 && k >= (m + m / 2).max(64) && m / 8 <= n * product.count();
    repays
        && !is_run(&product.cols, 3 * GROUP)
        && !is_run(&product.depth, GROUP)
        && !product.lane().is_complex()
        && stencil::overlaps(b)
}

/// Each result is then an inner product, where a panel would be mostly padding.
fn has_few_long_columns(product: &Product) -> bool {
    let &Product { m, k, n, .. } = product;
    let is_plain = product.depth.len() == 1 && product.rows.len() == 1;
    let dense_rows = is_plain && !product.lane().is_complex() && step(&product.depth, A) == 1;
    dense_rows && (2..=6).contains(&n) && m >= 64 && k >= 16 * n * n
}

/// Threads share a few long sums by sections of their steps. Sharing the results instead, each would
/// have to read most of both operands.
fn section_length(product: &Product) -> Option<usize> {
    let &Product { m, k, n, .. } = product;
    let length = (k / 8).clamp(512, 4096).next_multiple_of(64);
    let suits = !product.lane().is_complex()
        && product.count() == 1
        && m.max(n) <= FEW_RESULTS_SIDE
        && k >= FEWEST_SECTIONED_STEPS
        && k.div_ceil(length) <= MOST_SECTIONS_BYTES / (m * n * product.lane().width());
    suits.then_some(length)
}

/// Makes one row of a result that is one column, and returns whether it did.
fn orient(product: &mut Product) -> bool {
    let is_column = product.n == 1 && product.m > 1 && !tiny::suits(product);
    if is_column {
        product.transpose();
    }
    is_column
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Tiny,
    Correlation,
    Narrow,
    FewRows,
    /// Of so many steps.
    Sections(usize),
    /// The only one that takes an epilogue.
    Blocked,
}

impl Method {
    fn of(product: &Product) -> Self {
        let general = || section_length(product).map_or(Self::Blocked, Self::Sections);
        if product.in_twins {
            general()
        } else if tiny::suits(product) {
            Self::Tiny
        } else if correlation::suits(product) {
            Self::Correlation
        } else if narrow::suits(product) {
            Self::Narrow
        } else if few_rows::suits(product) {
            Self::FewRows
        } else {
            general()
        }
    }
}

/// # Safety
/// `out` is a row-major array of the product's shape that nothing else uses. With an epilogue, the
/// product has several columns and its method is [`Method::Blocked`].
unsafe fn multiply(
    workers: &Workers,
    mut product: Product,
    epilogue: Option<&Epilogue>,
    out: &Array,
) -> Result<()> {
    orient(&mut product);
    let start = |array: &Array| Shared::new(array.address());
    // SAFETY: passed on from the caller, and the partial sums are new.
    unsafe {
        match Method::of(&product) {
            Method::Tiny => tiny::run(workers, &product, out),
            Method::Correlation => correlation::run(workers, &product, out),
            Method::Narrow => narrow::run(workers, &product, 0.0, out),
            Method::Sections(length) => {
                reduce::in_parts(workers, Fold::Sum, product.k.div_ceil(length), out, |sums| {
                    blocked::run(workers, &product, 0..product.k, length, None, &start(sums))
                })
            }
            method => {
                in_rounds(workers, &product, method == Method::FewRows, epilogue, &start(out))
            }
        }
    }
}

/// # Safety
/// As for [`multiply`].
unsafe fn in_rounds(
    workers: &Workers,
    product: &Product,
    in_few_rows: bool,
    epilogue: Option<&Epilogue>,
    out: &Shared<u8>,
) -> Result<()> {
    let round = match product.lane() {
        lane if lane.is_complex() => COMPLEX_ROUND,
        _ if in_few_rows => FEW_ROWS_ROUND,
        lane => BLOCKED_ROUND * size_of::<f32>() / lane.width(),
    };
    for start in (0..product.k).step_by(round) {
        let depth = start..product.k.min(start + round);
        workers.cx.check_wanted()?;
        // SAFETY: passed on from the caller; earlier rounds have written all of `out`.
        unsafe {
            match product.lane() {
                DType::C64 => complex::run::<Complex32>(workers, product, depth, out),
                DType::C128 => complex::run::<Complex64>(workers, product, depth, out),
                _ if in_few_rows => few_rows::run(workers, product, depth, out),
                _ => blocked::run(workers, product, depth, round, epilogue, out),
            }
        }?;
    }
    Ok(())
}
