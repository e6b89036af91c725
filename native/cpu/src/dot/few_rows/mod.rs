//! Products with so few rows that reading B is all the work. B is streamed once, as it lies.

mod by_columns;
mod by_rows;

use std::ops::Range;

use tenrec_core::Result;

use super::panel::multiples;
use super::product::{A, B, Operand, Product, step, tabulate};
use super::vector::{Element, Vector, by_element, widths};
use crate::grid::FAR_BYTES;
use crate::scratch::Scratch;
use crate::workers::{Shared, Workers};

const FEW: usize = 32;
/// Packing pays sooner for a B that is too large for the core's caches.
const FEW_BY_FAR_ROWS: usize = 24;
const FEW_BY_COLUMNS: usize = 16;
/// With fewer, adding up the lanes of each inner product takes longer than packing would,
/// unless there are too few columns to fill a panel.
const STEPS_FOR_EACH_ROW: usize = 24;
const FILLED_PANEL: usize = 32;
/// A smaller B is not worth fetching ahead of its product.
const LEAST_WEIGHTS_BYTES: usize = 128 << 10;
const MOST_INTERLEAVED: usize = 128;
const LONGEST_INTERLEAVED: usize = 512;

fn is_one_long_row(product: &Product) -> bool {
    product.m == 1 && product.n >= 64 && product.b.dtype == product.lane()
}

fn has_dense_columns(product: &Product) -> bool {
    step(&product.depth, B) == 1 && product.k >= if is_one_long_row(product) { 5 } else { 16 }
}

pub fn suits(product: &Product) -> bool {
    let &Product { b, m, k, n, .. } = product;
    if product.depth.len() != 1 || product.cols.len() != 1 || product.lane().is_complex() {
        return false;
    }
    if has_dense_columns(product) {
        return m <= 2
            || m <= FEW_BY_COLUMNS && (n < FILLED_PANEL || k >= STEPS_FOR_EACH_ROW * (m - 1));
    }
    let is_near = k * n * b.dtype.width() <= FAR_BYTES;
    step(&product.cols, B) == 1
        && n >= widths(product.lane())[1]
        && m <= if is_near { FEW } else { FEW_BY_FAR_ROWS }
}

/// Adds the steps in `depth` to `out`, or starts it if they are the first.
///
/// # Safety
/// The product [`suits`], and `out` is a row-major array of its shape that nothing else uses.
pub unsafe fn run(
    workers: &Workers,
    product: &Product,
    depth: Range<usize>,
    out: &Shared<u8>,
) -> Result<()> {
    let method = if has_dense_columns(product) { by_columns::run } else { by_rows::run };
    let bytes = product.k * product.n * product.b.dtype.width();
    let strides = [step(&product.depth, B), step(&product.cols, B)];
    let is_dense = strides == [1, product.k as isize] || strides == [product.n as isize, 1];
    let are_weights = is_dense
        && product.count() == 1
        && product.m <= FEW_BY_COLUMNS
        && bytes >= LEAST_WEIGHTS_BYTES;
    let workers = if are_weights { &workers.streaming(product.b.start(), bytes) } else { workers };
    // SAFETY: passed on from the caller.
    unsafe { method(workers, product, depth, out) }
}

/// How many matrices in a row have their dense runs of `length` side by side in B, as attention's
/// heads do. Read together, they make long runs of memory.
fn interleaved(product: &Product, length: usize) -> usize {
    let heads = product.batch.last().filter(|dim| dim.strides[B] == length as isize);
    heads
        .map(|dim| dim.size)
        .filter(|&size| size <= MOST_INTERLEAVED && length <= LONGEST_INTERLEAVED)
        .unwrap_or(1)
}

/// One pair of matrices over some steps of the sum.
struct Pair {
    a: *const u8,
    /// Where each row of A is, as adjoining numbers of the sums' type.
    rows: [isize; FEW],
    b: Operand,
    _copy: Option<Scratch>,
}

impl Pair {
    fn new(product: &Product, matrix: usize, depth: &Range<usize>) -> Result<Self> {
        let (a, b) = product.matrices(matrix);
        let b = b.at(depth.start as isize * step(&product.depth, B));
        let (mut rows, stride) = ([0; FEW], step(&product.depth, A));
        tabulate(&product.rows, A, 0, &mut rows[..product.m]);
        let a = a.at(depth.start as isize * stride);
        if a.dtype == product.lane() && stride == 1 {
            return Ok(Self { a: a.start(), rows, b, _copy: None });
        }
        let mut copy = Scratch::new(product.m * depth.len() * product.lane().width())?;
        for (i, &row) in rows[..product.m].iter().enumerate() {
            // SAFETY: the row has these steps, and the copy has room for them.
            by_element!(a.dtype, E, V => unsafe {
                widen::<V, E>(copy.address::<<V as Vector>::Number>().add(i * depth.len()), a.at(row).start(), stride, depth.len());
            });
        }
        Ok(Self { a: copy.address(), rows: multiples(depth.len()), b, _copy: Some(copy) })
    }
}

/// # Safety
/// The processor has the level of `V`, and there are `count` elements and room for as many numbers.
unsafe fn widen<V: Vector, E: Element<Number = V::Number>>(
    to: *mut V::Number,
    from: *const E,
    stride: isize,
    count: usize,
) {
    let in_vectors = if stride == 1 { count - count % V::LANES } else { 0 };
    // SAFETY: passed on from the caller.
    unsafe {
        V::enable(
            #[inline(always)]
            |_| {
                for k in (0..in_vectors).step_by(V::LANES) {
                    E::load::<V>(from.add(k)).store(to.add(k));
                }
                for k in in_vectors..count {
                    *to.add(k) = (*from.offset(k as isize * stride)).widened();
                }
            },
        );
    }
}
