//! Products with so few rows that reading B is all the work. B is streamed once, as it lies.

mod by_columns;
mod by_rows;

use std::ops::Range;

use tenrec_core::{Array, Result};

use super::product::{A, B, Operand, Product, step, tabulate};
use super::vector::{Element, by_element};
use crate::scratch::Scratch;
use crate::workers::Workers;

const FEW: usize = 16;

fn has_dense_columns(product: &Product) -> bool {
    step(&product.depth, B) == 1 && product.k >= 16
}

pub fn suits(product: &Product) -> bool {
    let dense_rows = step(&product.cols, B) == 1 && product.n >= 16;
    let is_plain = product.depth.len() == 1 && product.cols.len() == 1;
    product.m <= FEW && is_plain && (dense_rows || has_dense_columns(product))
}

/// Adds the steps in `depth` to `out`, or starts it if they are the first.
///
/// # Safety
/// The product [`suits`], and `out` is a row-major array of its shape that nothing else uses.
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Array,
) -> Result<()> {
    let method = if has_dense_columns(product) { by_columns::run } else { by_rows::run };
    // SAFETY: passed on from the caller.
    unsafe { method(workers, product, depth, out) }
}

/// One pair of matrices over some steps of the sum.
struct Pair {
    /// Each row of A, as adjoining numbers of the sums' type.
    a: [*const u8; FEW],
    b: Operand,
    _copy: Option<Scratch>,
}

impl Pair {
    fn new(product: &Product, matrix: usize, depth: &Range<usize>) -> Result<Self> {
        let (a, b) = product.matrices(matrix);
        let b = b.at(depth.start as isize * step(&product.depth, B));
        let (mut offsets, stride) = ([0; FEW], step(&product.depth, A));
        tabulate(&product.rows, A, 0, &mut offsets[..product.m]);
        let rows = offsets.map(|offset| a.at(offset + depth.start as isize * stride));
        if a.dtype == product.lane() && stride == 1 {
            return Ok(Self { a: rows.map(Operand::start), b, _copy: None });
        }
        let row_bytes = depth.len() * product.lane().width();
        let mut copy = Scratch::new(product.m * row_bytes)?;
        let start = copy.address::<u8>();
        let copies: [_; FEW] = std::array::from_fn(|row| start.wrapping_add(row * row_bytes));
        for (row, to) in rows.iter().zip(copies).take(product.m) {
            // SAFETY: the row has these steps, and the copy has room for them.
            by_element!(a.dtype, E => unsafe {
                let (to, from) = (to.cast::<<E as Element>::Number>(), row.start::<E>());
                let widen = |stride| for k in 0..depth.len() {
                    *to.add(k) = (*from.offset(k as isize * stride)).widened();
                };
                // A constant stride lets the loop vectorise.
                if stride == 1 { widen(1) } else { widen(stride) }
            });
        }
        Ok(Self { a: copies.map(<*mut u8>::cast_const), b, _copy: Some(copy) })
    }
}
