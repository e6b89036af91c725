//! Products of complex numbers, a block at a time through the dense crate.

use std::ops::Range;

use tenrec_core::Result;
use tenrec_core::layout::Dim;
use tenrec_dense::{ComplexProduct, Strided};

use super::product::{A, B, Operand, Product, parts, step, tabulate};
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

const SIDE: usize = 512;
const DEPTH: usize = 256;
/// Small enough results are still cut into blocks of this side, to give threads their shares.
const SMALL_SIDE: usize = 64;

/// Adds the steps in `depth` to `out`, or starts it if they are the first.
///
/// # Safety
/// `out` is a row-major array of the product's shape that nothing else uses.
pub unsafe fn run<T: ComplexProduct>(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Shared<u8>,
) -> Result<()> {
    let &Product { m, n, .. } = product;
    let side = (m.max(n) / 2).clamp(SMALL_SIDE, SIDE).next_multiple_of(16);
    let (down, across) = (m.div_ceil(side), n.div_ceil(side));
    let nanos = product.nanos(depth.len()) * 2.0;
    workers.each(product.count() * down * across, nanos, |task| {
        let (matrix, i, j) = (task / (down * across), task / across % down, task % across);
        let (rows, cols) = (m * i / down..m * (i + 1) / down, n * j / across..n * (j + 1) / across);
        let (a, b) = product.matrices(matrix);
        for depth in parts(depth.clone(), DEPTH, 1) {
            // SAFETY: the blocks are parts of the operands, and tasks cover different results.
            unsafe {
                let (a, _a_copy) =
                    block::<T>(a, A, [&product.rows, &product.depth], [&rows, &depth])?;
                let (b, _b_copy) =
                    block::<T>(b, B, [&product.depth, &product.cols], [&depth, &cols])?;
                let to = out.get().cast::<T>().add((matrix * m + rows.start) * n + cols.start);
                T::matmul(to, n, depth.start > 0, [a, b], [rows.len(), depth.len(), cols.len()]);
            }
        }
        Ok(())
    })
}

/// A block of an operand as a plain matrix, with the copy that holds it if it needs one.
///
/// # Safety
/// The ranges lie inside the dims.
unsafe fn block<T: Copy>(
    from: Operand,
    operand: usize,
    dims: [&[Dim]; 2],
    [rows, cols]: [&Range<usize>; 2],
) -> Result<(Strided<T>, Option<Scratch>)> {
    if dims.iter().all(|dims| dims.len() < 2) {
        let [row_stride, col_stride] = dims.map(|dims| step(dims, operand));
        let start =
            from.at(rows.start as isize * row_stride + cols.start as isize * col_stride).start();
        return Ok((Strided { start, row_stride, col_stride }, None));
    }
    let (mut down, mut across) = (vec![0; rows.len()], vec![0; cols.len()]);
    tabulate(dims[0], operand, rows.start, &mut down);
    tabulate(dims[1], operand, cols.start, &mut across);
    let mut copy = Scratch::new(rows.len() * cols.len() * size_of::<T>())?;
    let start = copy.address::<T>();
    for (i, row) in down.iter().enumerate() {
        for (j, col) in across.iter().enumerate() {
            // SAFETY: the tables hold offsets of the operand's elements, and the copy has room.
            unsafe { *start.add(i * across.len() + j) = *from.start::<T>().offset(row + col) };
        }
    }
    Ok((Strided { start, row_stride: cols.len() as isize, col_stride: 1 }, Some(copy)))
}
