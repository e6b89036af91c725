//! Elementwise work on a product's results, done while each strip of them is still in the cache.

use std::ops::Range;

use smallvec::SmallVec;
use tenrec_core::expr::Expr;
use tenrec_core::layout::{Dim, Dims, merge};
use tenrec_core::{Array, Axes, Result};

use super::panel::Sums;
use super::product::Product;
use crate::eval::{Access, Evaluator, Plan};
use crate::grid::Tiles;
use crate::tile::{Extent, Tile};
use crate::walk::Walk;

pub struct Epilogue<'a> {
    plan: Plan,
    /// The other inputs, then the output.
    arrays: Vec<&'a Array>,
    batch: Dims,
    rows: Dim,
    cols: Dim,
}

/// An epilogue at work on one matrix at a time.
pub struct Finisher<'a> {
    epilogue: &'a Epilogue<'a>,
    evaluator: Evaluator<'a>,
    origins: Tiles,
    tiles: Tiles,
}

impl<'a> Epilogue<'a> {
    /// `None` unless every input is a plain matrix over the product's rows and columns.
    pub fn of_product(
        expr: &Expr,
        product: &Product,
        inputs: &'a [Array],
        out: &'a Array,
    ) -> Option<Self> {
        let Range { start, end } = product.row_axes;
        let [batch, rows, cols] =
            [0..start, start..end, end..out.shape().len()].map(Axes::from_iter);
        Self::new(expr, [&batch, &rows, &cols], inputs, out)
    }

    /// With the axes of `out` that make up the batch, the rows and the columns.
    pub fn new(
        expr: &Expr,
        [batch, rows, cols]: [&[usize]; 3],
        inputs: &'a [Array],
        out: &'a Array,
    ) -> Option<Self> {
        let arrays: Vec<_> = inputs.iter().chain([out]).collect();
        let layouts = || arrays.iter().map(|array| array.layout());
        let dims =
            |axes: &[usize]| merge(axes.iter().map(|&axis| Dim::of(out.shape(), axis, layouts())));
        let single = |mut dims: Dims| {
            (dims.len() < 2).then(|| dims.pop().unwrap_or_else(|| Dim::unit(arrays.len())))
        };
        let (batch, rows, cols) = (dims(batch), single(dims(rows))?, single(dims(cols))?);
        let access = |(i, array): (usize, &&Array)| Access {
            row_stride: rows.strides[i],
            col_stride: cols.strides[i],
            fixed: i < inputs.len() && array.uniform_bytes().is_some(),
            ..Access::default()
        };
        let sums = Access { row_stride: cols.size as isize, col_stride: 1, ..Access::default() };
        let accesses: SmallVec<[Access; 8]> =
            [sums].into_iter().chain(arrays.iter().enumerate().map(access)).collect();
        Some(Self { plan: Plan::storing(expr, &accesses, out.size()), arrays, batch, rows, cols })
    }

    /// # Safety
    /// `matrix` is one of the product's.
    pub unsafe fn start(&self, matrix: usize, largest: Extent) -> Result<Finisher<'_>> {
        let origins = self.origins(matrix);
        let mut tiles = origins.clone();
        tiles.insert(0, Tile::dense(std::ptr::null_mut(), 0));
        // SAFETY: only the fixed inputs are read yet, and each of those is one element.
        let evaluator = unsafe { Evaluator::new(&self.plan, &tiles, largest) }?;
        Ok(Finisher { epilogue: self, evaluator, origins, tiles })
    }

    fn origins(&self, matrix: usize) -> Tiles {
        let offsets = Walk::new(&self.batch, self.arrays.len(), matrix).offsets;
        let origin = |(i, array): (usize, &&Array)| Tile {
            start: array.address().wrapping_offset(offsets[i] * array.dtype().width() as isize),
            row_stride: self.rows.strides[i],
            col_stride: self.cols.strides[i],
        };
        self.arrays.iter().enumerate().map(origin).collect()
    }
}

impl Finisher<'_> {
    pub fn turn_to(&mut self, matrix: usize) {
        self.origins = self.epilogue.origins(matrix);
    }

    /// # Safety
    /// `sums` holds the results from `corner` on, whose part of the output nothing else uses.
    pub unsafe fn run<T>(
        &mut self,
        sums: Sums<T>,
        corner: [usize; 2],
        extent: Extent,
    ) -> Result<()> {
        self.tiles[0] = Tile::dense(sums.start.cast(), sums.stride);
        for ((tile, origin), array) in
            self.tiles[1..].iter_mut().zip(&self.origins).zip(&self.epilogue.arrays)
        {
            *tile = origin.moved(corner, array.dtype().width());
        }
        // SAFETY: passed on from the caller.
        unsafe { self.evaluator.run(&self.tiles, extent) }
    }
}
