//! A recipe of one short kernel, with nothing left to check or to plan. That would take longer than
//! the kernel does.

use std::sync::Arc;

use arrayvec::ArrayVec;

use crate::{Array, Buffer, DType, Layout, Routine, Spec};

/// Of operands, numbers and the output.
pub(super) const MOST_ARRAYS: usize = 8;

pub struct Brief {
    routine: Routine,
    numbers: Vec<Array>,
    /// Those of the result.
    dtype: DType,
    layout: Layout,
    bytes: usize,
}

impl Brief {
    /// The routine takes the operands, then the numbers, then one output as large as `result`.
    pub(super) fn new(routine: Routine, numbers: Vec<Array>, result: &Spec) -> Self {
        Self {
            routine,
            numbers,
            dtype: result.dtype,
            layout: Layout::dense(&result.shape),
            bytes: result.bytes(),
        }
    }

    /// `None` where the recipe has to be run after all, as it does for any error.
    ///
    /// # Safety
    /// The operands are the host's, with the specs and strides of those that this was made for.
    #[inline(always)]
    pub unsafe fn run<'a>(&'a self, operands: impl Iterator<Item = &'a Array>) -> Option<Array> {
        let buffer = Arc::new(Buffer::host(self.bytes).ok()?);
        let mut addresses = ArrayVec::<_, MOST_ARRAYS>::new();
        operands.chain(&self.numbers).for_each(|array| addresses.push(array.address()));
        addresses.push(buffer.address());
        // SAFETY: passed on from the caller. The output is new, and as large as its layout.
        unsafe {
            if !self.routine.run(&addresses) {
                return None;
            }
            Some(Array::over(buffer, self.dtype, self.layout.clone()))
        }
    }
}
