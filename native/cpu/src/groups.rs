//! Small operands that are constant over each short run of the last axis, as in a group norm.
//! Repeated along the runs, they let a loop go on across them.

use smallvec::SmallVec;
use tenrec_core::layout::{Dim, merge};
use tenrec_core::{Array, Result, Shape};

use crate::workers::Workers;

/// Runs shorter than this are joined, until they are at least twice as long.
const SHORT_RUN: usize = 32;
/// A repeated operand stays this many times smaller than the work.
const LEAST_SAVING: usize = 16;
const LEAST_ELEMENTS: usize = 1 << 13;

/// The last axes of a shape, which are to be walked as one.
pub struct Groups<'a> {
    shape: &'a [usize],
    first: usize,
}

impl<'a> Groups<'a> {
    /// If some of `arrays` stand in the way of that, and all of those are small.
    pub fn find<'b>(shape: &'a [usize], arrays: impl Iterator<Item = &'b Array>) -> Option<Self> {
        let (&run, size) = (shape.last()?, shape.iter().product::<usize>());
        if !(2..SHORT_RUN).contains(&run) || size < LEAST_ELEMENTS {
            return None;
        }
        let is_long = |&axis: &usize| shape[axis..].iter().product::<usize>() >= 2 * SHORT_RUN;
        let groups = Self { shape, first: (0..shape.len()).rfind(is_long)? };
        let mut any = false;
        for array in arrays.filter(|array| groups.parts(array)) {
            any |= array.layout().stride_in(shape.len(), shape.len() - 1) == 0;
            if groups.repeated_shape(array).iter().product::<usize>() > size / LEAST_SAVING {
                return None;
            }
        }
        any.then_some(groups)
    }

    /// Whether the array's elements are not evenly spaced along the last axes.
    pub fn parts(&self, array: &Array) -> bool {
        let dim = |axis| Dim::of(self.shape, axis, [array.layout()]);
        merge((self.first..self.shape.len()).map(dim)).len() > 1
    }

    pub fn repeated_shape(&self, array: &Array) -> Shape {
        let varies =
            |axis| axis >= self.first || array.layout().stride_in(self.shape.len(), axis) != 0;
        (0..self.shape.len()).map(|axis| if varies(axis) { self.shape[axis] } else { 1 }).collect()
    }

    /// The arguments, with copies in place of those that part the last axes.
    pub fn repeat(&self, workers: &Workers, args: &[Array]) -> Result<SmallVec<[Array; 6]>> {
        let repeat = |arg: &Array| {
            if !self.parts(arg) {
                return Ok(arg.clone());
            }
            let rank = self.shape.len();
            let strides: SmallVec<[_; 6]> =
                (0..rank).map(|axis| arg.layout().stride_in(rank, axis)).collect();
            // SAFETY: this is a part of the argument as it is broadcast.
            workers.cx.dense(&unsafe { arg.strided(&self.repeated_shape(arg), &strides) })
        };
        args.iter().map(repeat).collect()
    }
}
