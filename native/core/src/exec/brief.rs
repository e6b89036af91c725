//! A recipe of short kernels and copies, with nothing left to check or to plan. That would take
//! longer than they do.

use std::sync::Arc;

use arrayvec::ArrayVec;

use crate::{Array, Buffer, DType, Layout, Routine};

/// Of operands and new buffers, and of one step's arrays.
pub(super) const MOST_ARRAYS: usize = 8;

pub struct Brief {
    pub(super) steps: Vec<Step>,
    /// The sizes of the new buffers.
    pub(super) buffers: Vec<usize>,
    /// Those whose addresses the steps have.
    pub(super) _numbers: Vec<Array>,
    pub(super) result: Outcome,
}

pub(super) struct Step {
    pub routine: Routine,
    pub places: ArrayVec<Place, MOST_ARRAYS>,
}

/// So many bytes from a base, or from address zero. The bases are the first elements of the
/// operands, and then the new buffers.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: Option<usize>,
    pub offset: isize,
}

/// A view of a base.
pub(super) struct Outcome {
    pub base: usize,
    pub dtype: DType,
    /// Its offset counts from the base, and wraps if it is negative.
    pub layout: Layout,
}

impl Brief {
    /// `None` where the recipe has to be run after all, as it does for any error.
    ///
    /// # Safety
    /// The operands are the host's, with the specs and strides of those that this was made for.
    #[inline(always)]
    pub unsafe fn run<'a>(&self, operands: impl Iterator<Item = &'a Array>) -> Option<Array> {
        let Outcome { base, dtype, ref layout } = self.result;
        let (mut bases, mut viewed) = (ArrayVec::<_, MOST_ARRAYS>::new(), None);
        for operand in operands {
            if bases.len() == base {
                viewed = Some((operand.buffer().clone(), operand.layout().offset));
            }
            bases.push(operand.address());
        }
        let mut scratch = ArrayVec::<_, MOST_ARRAYS>::new();
        for &bytes in &self.buffers {
            let buffer = Buffer::host(bytes).ok()?;
            let address = buffer.address();
            match bases.len() == base {
                true => viewed = Some((Arc::new(buffer), 0)),
                false => scratch.push(buffer),
            }
            bases.push(address);
        }
        for Step { routine, places } in &self.steps {
            let mut addresses = ArrayVec::<_, MOST_ARRAYS>::new();
            places.iter().for_each(|place| addresses.push(place.address(&bases)));
            // SAFETY: each array lies as it did when the step was bound, and only new buffers are written.
            unsafe { routine.run(&addresses) }.then_some(())?;
        }
        let ((buffer, start), mut layout) = (viewed?, layout.clone());
        layout.offset = layout.offset.wrapping_add(start);
        // SAFETY: the layout stayed within a base that was laid out like this one.
        Some(unsafe { Array::over(buffer, dtype, layout) })
    }
}

impl Place {
    #[inline(always)]
    fn address(self, bases: &[*mut u8]) -> *mut u8 {
        self.base.map_or(std::ptr::null_mut(), |base| bases[base]).wrapping_offset(self.offset)
    }
}
