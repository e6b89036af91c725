//! Batches of small products, each of which would be over before its panels were set up. They are
//! summed as a stencil is.

use std::iter::repeat_n;
use std::ops::RangeInclusive;

use tenrec_core::layout::Strides;
use tenrec_core::{Array, DType, Result, Shape};

use super::product::{B, Product, step};
use crate::stencil::Stencil;
use crate::workers::Workers;

const SIDES: RangeInclusive<usize> = 2..=32;
/// Fewer rows would leave most of a band idle.
const FEWEST_ROWS: usize = 3;

/// `args` are those of the product.
pub fn suits(product: &Product, args: &[Array]) -> bool {
    let &Product { a, b, m, k, n, .. } = product;
    [a.dtype, b.dtype] == [DType::F32; 2]
        && product.count() > 1
        && m >= FEWEST_ROWS
        && [m, k, n].iter().all(|side| SIDES.contains(side))
        && (has_dense_rows(product) || args[1].bytes() <= args[1].buffer().bytes())
}

fn has_dense_rows(product: &Product) -> bool {
    step(&product.cols, B) == 1
}

/// Writes the result, or else returns false.
///
/// # Safety
/// As for [`super::run`], with no epilogue, for a product that [`suits`].
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    [batch, contracted]: [usize; 2],
    args: &[Array],
    out: &Array,
) -> Result<bool> {
    let (a, b) = (
        &args[0],
        &if has_dense_rows(product) { args[1].clone() } else { workers.cx.dense(&args[1])? },
    );
    // The axes of A, then the columns.
    let (rank, cols) = (a.shape().len(), &b.shape()[batch + contracted..]);
    let shape: Shape = a.shape().iter().chain(cols).copied().collect();
    let spread = |array: &Array, gap_at: usize| {
        let mut strides = Strides::from_slice(&array.layout().strides);
        strides.insert_many(gap_at, repeat_n(0, shape.len() - strides.len()));
        // SAFETY: the new axes repeat the array's own elements.
        unsafe { array.strided(&shape, &strides) }
    };
    let arrays = [spread(a, rank), spread(b, batch), spread(out, rank - contracted)];
    let Some(stencil) = Stencil::with(&shape, arrays.each_ref()) else { return Ok(false) };
    // SAFETY: passed on from the caller.
    unsafe { stencil.run(workers) }.map(|()| true)
}
