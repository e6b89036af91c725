//! Matrix products. They read any view directly, so a convolution never copies its windows.
//!
//! The method, and the order in which each sum is added up, depend on shapes and layouts alone.

mod blocked;
mod epilogue;
mod few_rows;
mod pack;
mod panel;
mod product;
mod vector;
mod wide;

use std::slice;

use epilogue::Epilogue;
use num_complex::{Complex32, Complex64};
use product::Product;
use smallvec::SmallVec;
use tenrec_core::expr::Expr;
use tenrec_core::{Array, DType, Result, Spec};

use crate::element::by_type;
use crate::map;
use crate::workers::Workers;

/// Longer sums take several rounds of tasks, which bounds the time to notice a cancellation.
const ROUND: usize = 1 << 14;

/// # Safety
/// As for [`tenrec_core::Device::launch`].
pub unsafe fn run(
    workers: &Workers,
    batch: usize,
    contracted: usize,
    epilogue: Option<&Expr>,
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let product = Product::new(&args[0], &args[1], batch, contracted);
    // SAFETY: passed on from the caller; the intermediate array is new and has the product's spec.
    unsafe {
        let Some(expr) = epilogue else { return multiply(workers, product, None, out) };
        let lane = args[0].dtype().lane();
        let in_strips = lane == DType::F32 && !few_rows::suits(&product) && product.n > 1;
        let holds_sums = out.dtype().width() == 4 || blocked::is_one_pass(&product);
        if let Some(fused) = (in_strips && holds_sums)
            .then(|| Epilogue::new(expr, &product, &args[2..], out))
            .flatten()
        {
            return multiply(workers, product, Some(&fused), out);
        }
        let mut inputs = SmallVec::<[Array; 4]>::new();
        inputs.push(workers.cx.allocate(&Spec::new(lane, out.shape())?)?);
        multiply(workers, product, None, &inputs[0])?;
        inputs.extend(args[2..].iter().cloned());
        map::run(workers, expr, out.shape(), &inputs, slice::from_ref(out))
    }
}

/// # Safety
/// `out` is a row-major array of the product's shape that nothing else uses.
unsafe fn multiply(
    workers: &Workers,
    mut product: Product,
    epilogue: Option<&Epilogue>,
    out: &Array,
) -> Result<()> {
    if product.n == 1 && product.m > 1 {
        product.transpose();
    }
    for start in (0..product.k).step_by(ROUND) {
        let depth = start..product.k.min(start + ROUND);
        workers.cx.check_wanted()?;
        // SAFETY: passed on from the caller; earlier rounds have written all of `out`.
        unsafe {
            match product.a.dtype.lane() {
                DType::F32 if few_rows::suits(&product) && epilogue.is_none() => {
                    few_rows::run(workers, &product, depth, out)
                }
                DType::F32 => blocked::run(workers, &product, 0..product.n, depth, epilogue, out),
                lane => by_type!(lane, T => wide::run::<T>(workers, &product, depth, out), {
                    DType::F64 => f64, DType::C64 => Complex32, DType::C128 => Complex64
                }),
            }
        }?;
    }
    Ok(())
}
