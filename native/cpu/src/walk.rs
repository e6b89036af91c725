//! Steps through an iteration space in row-major order, keeping each operand's offset.

use smallvec::{SmallVec, smallvec};
use tenrec_core::layout::{Dim, Dims, Strides, merge};
use tenrec_core::{Array, Shape};

pub struct Walk<'a> {
    dims: &'a [Dim],
    /// The position along each dim.
    pub index: SmallVec<[usize; 6]>,
    /// For each operand, in elements.
    pub offsets: SmallVec<[isize; 8]>,
}

impl<'a> Walk<'a> {
    /// Starts at the `position`-th point of `dims`, none of which may be empty.
    pub fn new(dims: &'a [Dim], operands: usize, mut position: usize) -> Self {
        let mut walk =
            Self { dims, index: smallvec![0; dims.len()], offsets: smallvec![0; operands] };
        for (axis, dim) in dims.iter().enumerate().rev() {
            if position == 0 {
                break;
            }
            (walk.index[axis], position) = (position % dim.size, position / dim.size);
            walk.shift(dim, walk.index[axis] as isize);
        }
        walk
    }

    /// Moves to the next point; from the last, to the first.
    #[inline]
    pub fn advance(&mut self) {
        for (axis, dim) in self.dims.iter().enumerate().rev() {
            self.index[axis] += 1;
            if self.index[axis] < dim.size {
                return self.shift(dim, 1);
            }
            self.index[axis] = 0;
            self.shift(dim, 1 - dim.size as isize);
        }
    }

    #[inline]
    fn shift(&mut self, dim: &Dim, steps: isize) {
        self.offsets
            .iter_mut()
            .zip(&dim.strides)
            .for_each(|(offset, stride)| *offset += stride * steps);
    }
}

/// The number of points in `dims`.
pub fn points(dims: &[Dim]) -> usize {
    dims.iter().map(|dim| dim.size).product()
}

/// The merged dims of a sum over `shape`: those that the last array, its output, is constant along,
/// and the others.
pub fn summed_and_kept(shape: &[usize], arrays: [&Array; 3]) -> [Dims; 2] {
    let dims = || (0..shape.len()).map(|axis| Dim::of(shape, axis, arrays.map(Array::layout)));
    [true, false]
        .map(|summed| merge(dims().filter(|dim| (dim.strides.last() == Some(&0)) == summed)))
}

/// The array with `dims` for its axes, where it is this operand of theirs.
///
/// # Safety
/// As for [`Array::strided`].
pub unsafe fn view_along<'a>(
    array: &Array,
    operand: usize,
    dims: impl Iterator<Item = &'a Dim>,
) -> Array {
    let (shape, strides): (Shape, Strides) =
        dims.map(|dim| (dim.size, dim.strides[operand])).unzip();
    // SAFETY: passed on from the caller.
    unsafe { array.strided(&shape, &strides) }
}
