//! A product's operands, as batches of matrices whose sides may each span several axes.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::smallvec;
use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::{Array, DType};

use crate::walk::{Walk, points};

/// Positions in the strides of every [`Dim`] here.
pub const A: usize = 0;
pub const B: usize = 1;

#[derive(Clone, Copy)]
pub struct Operand {
    address: usize,
    pub dtype: DType,
}

impl Operand {
    pub fn new(address: *const u8, dtype: DType) -> Self {
        Self { address: address as usize, dtype }
    }

    pub fn of(array: &Array) -> Self {
        Self::new(array.address(), array.dtype())
    }

    pub fn at(self, offset: isize) -> Self {
        Self {
            address: self.address.wrapping_add_signed(offset * self.dtype.width() as isize),
            ..self
        }
    }

    pub fn start<T>(self) -> *const T {
        self.address as *const T
    }
}

/// `[batch, m, k]` by `[batch, k, n]`.
pub struct Product {
    pub a: Operand,
    pub b: Operand,
    pub batch: Dims,
    pub rows: Dims,
    pub depth: Dims,
    pub cols: Dims,
    pub m: usize,
    pub k: usize,
    pub n: usize,
    /// The result's axes that make up its rows.
    pub row_axes: Range<usize>,
    /// Whether each step is two of bf16; see [`twins`](super::twins).
    pub in_twins: bool,
}

impl Product {
    pub fn new(a: &Array, b: &Array, batch: usize, contracted: usize) -> Self {
        let (left, right) = (a.layout(), b.layout());
        let dim = |size, a_stride, b_stride| Dim { size, strides: smallvec![a_stride, b_stride] };
        let free = left.shape.len() - contracted;
        // Matrices that share their right operand are one taller matrix.
        let distinct = (0..batch)
            .rposition(|i| right.shape[i] > 1 && right.strides[i] != 0)
            .map_or(0, |i| i + 1);
        let batches =
            merge((0..distinct).map(|i| dim(left.shape[i], left.strides[i], right.strides[i])));
        let rows = merge((distinct..free).map(|i| dim(left.shape[i], left.strides[i], 0)));
        let cols = merge(
            (batch + contracted..right.shape.len())
                .map(|i| dim(right.shape[i], 0, right.strides[i])),
        );
        let depth = (0..contracted)
            .map(|i| dim(left.shape[free + i], left.strides[free + i], right.strides[batch + i]));
        let mut depth: Dims = depth.collect();
        // Steps follow memory in B, unless both operands are read well as they are.
        if step(&cols, B) != 1 || step(&rows, A) == 1 && step(&depth, A) != 1 {
            depth.sort_by_key(|dim| Reverse(dim.strides[B].unsigned_abs()));
        }
        let depth = merge(depth);
        let [a, b] = [a, b].map(Operand::of);
        let [m, k, n] = [&rows, &depth, &cols].map(|dims| points(dims));
        Self {
            a,
            b,
            batch: batches,
            rows,
            depth,
            cols,
            m,
            k,
            n,
            row_axes: distinct..free,
            in_twins: false,
        }
    }

    /// Swaps the operands, which transposes each result.
    pub fn transpose(&mut self) {
        (self.a, self.b, self.m, self.n) = (self.b, self.a, self.n, self.m);
        std::mem::swap(&mut self.rows, &mut self.cols);
        for dims in [&mut self.batch, &mut self.rows, &mut self.depth, &mut self.cols] {
            dims.iter_mut().for_each(|dim| dim.strides.swap(A, B));
        }
    }

    /// Makes one taller matrix of those that share their right operand.
    pub fn stack_rows(&mut self) {
        while let Some(dim) = self.batch.last().filter(|dim| dim.strides[B] == 0).cloned() {
            self.batch.pop();
            self.m *= dim.size;
            self.rows.insert(0, dim);
        }
    }

    /// The type of the sums.
    pub fn lane(&self) -> DType {
        self.a.dtype.lane()
    }

    /// Whether the steps of a sum are all a cache line or more apart in A.
    pub fn has_scattered_a(&self) -> bool {
        self.depth.iter().all(|dim| dim.strides[A].abs() >= 16)
    }

    /// Whether the columns of A are dense, and each step of a sum is a cache line or more away.
    pub fn has_transposed_a(&self) -> bool {
        step(&self.rows, A) == 1 && step(&self.depth, A).abs() >= 16
    }

    pub fn count(&self) -> usize {
        points(&self.batch)
    }

    /// The two matrices at this position in the batch.
    pub fn matrices(&self, index: usize) -> (Operand, Operand) {
        let offsets = Walk::new(&self.batch, 2, index).offsets;
        (self.a.at(offsets[A]), self.b.at(offsets[B]))
    }

    /// About how long `depth` steps take on one core.
    pub fn nanos(&self, depth: usize) -> f64 {
        let [count, m, k, n] = [self.count(), self.m, depth, self.n].map(|size| size as f64);
        count
            * (100.0
                + (m * k * n / 160.0 + (m + n) * k / 16.0 + m * n / 32.0)
                    * self.lane().width() as f64)
    }
}

/// An operand's stride along the innermost of `dims`.
pub fn step(dims: &[Dim], operand: usize) -> isize {
    dims.last().map_or(1, |dim| dim.strides[operand])
}

/// Fills `table` with an operand's offsets at the points of `dims` from `first` on.
pub fn tabulate(dims: &[Dim], operand: usize, first: usize, mut table: &mut [isize]) {
    let Some((inner, outer)) = dims.split_last() else { return table.fill(0) };
    let (mut walk, mut from) = (Walk::new(outer, 2, first / inner.size), first % inner.size);
    let stride = inner.strides[operand];
    while !table.is_empty() {
        let run;
        (run, table) = table.split_at_mut((inner.size - from).min(table.len()));
        let mut offset = walk.offsets[operand] + from as isize * stride;
        for slot in run {
            (*slot, offset) = (offset, offset + stride);
        }
        from = 0;
        walk.advance();
    }
}

/// Cuts `range` into the fewest nearly equal parts of at most `most`, a multiple of `unit`.
pub fn parts(range: Range<usize>, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let left = range.end - start;
        let length = if left <= most {
            left
        } else {
            left.div_ceil(left.div_ceil(most)).next_multiple_of(unit)
        };
        start += length;
        (length > 0).then(|| start - length..start)
    })
}

/// How many points of `dims` apart an operand's neighbours in memory are, if only a few.
pub fn period(dims: &[Dim], operand: usize) -> usize {
    let dense = dims.iter().rposition(|dim| dim.strides[operand] == 1 && dim.size >= 8);
    dense.map(|i| points(&dims[i + 1..])).filter(|&period| period <= 32).unwrap_or(1)
}
