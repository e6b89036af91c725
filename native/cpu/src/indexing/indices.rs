//! Checks indices, and turns them into offsets.

use std::slice;

use tenrec_core::layout::{Dim, merge};
use tenrec_core::op::Indexing;
use tenrec_core::{Array, Context, DType, Result};

use crate::simd::vectorized;
use crate::tile::{Extent, Tile};
use crate::walk::{Walk, points};

const POSITIONS_BETWEEN_CHECKS: usize = 1 << 20;

/// An index argument, and the axis of the indexed array that it addresses.
#[derive(Clone, Copy)]
pub struct Coordinate {
    pub dtype: DType,
    pub stride: isize,
    pub size: u64,
    /// What is added to a negative index. A u64 that reads as negative must stay out of range.
    wrap: i64,
}

impl Coordinate {
    pub fn new(indexing: &Indexing, position: usize, indexed: &Array, indices: &Array) -> Self {
        let (axis, dtype) = (indexing.axes[position], indices.dtype());
        let size = indexed.shape()[axis] as u64;
        let wrap = if indexing.from_end && dtype != DType::U64 { size as i64 } else { 0 };
        Self { dtype, stride: indexed.layout().strides[axis], size, wrap }
    }

    #[inline(always)]
    pub fn counted_from_start(&self, index: i64) -> u64 {
        (index + (index >> 63 & self.wrap)) as u64
    }

    /// Whether the indices can be used where they are: rows are contiguous, all are in range, and
    /// none is negative.
    ///
    /// # Safety
    /// The tile lies inside the index argument.
    pub unsafe fn is_plain(&self, tile: Tile, [rows, cols]: Extent) -> bool {
        if tile.col_stride != 1 && cols > 1 || self.size == 0 {
            return false;
        }
        let [rows, cols] = match tile.row_stride {
            0 => [1, cols],
            stride if stride == cols as isize => [1, rows * cols],
            _ => [rows, cols],
        };
        let last = self.size as i64 - 1;
        // An index is in range if neither it nor its distance from the last has the sign bit set.
        macro_rules! in_range {
            ($type:ty, $last:expr) => {{
                let (last, mut signs) = ($last, 0);
                for row in 0..rows as isize {
                    // SAFETY: the caller vouches for the tile, whose rows are contiguous.
                    let row = unsafe {
                        slice::from_raw_parts(
                            tile.start.cast::<$type>().offset(row * tile.row_stride),
                            cols,
                        )
                    };
                    for &index in row {
                        signs |= index | last.wrapping_sub(index);
                    }
                }
                signs >= 0
            }};
        }
        vectorized(
            #[inline(always)]
            move |_| match self.dtype {
                DType::S32 => in_range!(i32, i32::try_from(last).unwrap_or(i32::MAX)),
                _ => in_range!(i64, last),
            },
        )
    }

    /// Adds each index's offset to the dense tile `sums`, and says whether all were in range.
    ///
    /// # Safety
    /// The tile lies inside the index argument, and `sums` has an element for each of its own.
    pub unsafe fn add_offsets(&self, tile: Tile, extent: Extent, sums: *mut i64) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            match self.dtype {
                DType::S32 => self.add_offsets_of::<i32>(tile, extent, sums),
                _ => self.add_offsets_of::<i64>(tile, extent, sums),
            }
        }
    }

    /// # Safety
    /// As for [`Self::add_offsets`], with indices as wide as `I`.
    unsafe fn add_offsets_of<I: Copy + Into<i64>>(
        self,
        tile: Tile,
        [rows, cols]: Extent,
        sums: *mut i64,
    ) -> bool {
        vectorized(
            #[inline(always)]
            move |_| {
                let mut in_range = true;
                for row in 0..rows {
                    // SAFETY: the caller vouches for both tiles.
                    unsafe {
                        let indices = tile.start.cast::<I>().offset(row as isize * tile.row_stride);
                        for (col, sum) in slice::from_raw_parts_mut(sums.add(row * cols), cols)
                            .iter_mut()
                            .enumerate()
                        {
                            let index = self.counted_from_start(
                                (*indices.offset(col as isize * tile.col_stride)).into(),
                            );
                            in_range &= index < self.size;
                            *sum =
                                sum.wrapping_add((index as i64).wrapping_mul(self.stride as i64));
                        }
                    }
                }
                in_range
            },
        )
    }
}

/// Fails at the first index that is out of range.
#[cold]
pub fn check_in_order(
    cx: &Context,
    indexing: &Indexing,
    indexed: &Array,
    indices: &[Array],
) -> Result<()> {
    let dims = (0..indexing.shape.len())
        .map(|axis| Dim::of(&indexing.shape, axis, indices.iter().map(Array::layout)));
    let dims = merge(dims.filter(|dim| dim.strides.iter().any(|&stride| stride != 0)));
    let coordinates: Vec<_> =
        (0..indices.len()).map(|i| Coordinate::new(indexing, i, indexed, &indices[i])).collect();
    let mut walk = Walk::new(&dims, indices.len(), 0);
    for point in 0..points(&dims) {
        if point % POSITIONS_BETWEEN_CHECKS == 0 {
            cx.check_wanted()?;
        }
        for (position, (coordinate, array)) in coordinates.iter().zip(indices).enumerate() {
            let (start, offset) = (array.address(), walk.offsets[position]);
            // SAFETY: the walk follows the array's own strides.
            let index: i128 = unsafe {
                match coordinate.dtype {
                    DType::S32 => (*start.cast::<i32>().offset(offset)).into(),
                    DType::S64 => (*start.cast::<i64>().offset(offset)).into(),
                    _ => (*start.cast::<u64>().offset(offset)).into(),
                }
            };
            if coordinate.counted_from_start(index as i64) >= coordinate.size {
                return Err(indexing.out_of_range(position, index, indexed.shape()));
            }
        }
        walk.advance();
    }
    Ok(())
}
