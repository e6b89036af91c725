//! A series of like tiles. Their steps are bound to memory once, and then only moved along. That
//! makes tiles cheap enough to be so small that their arrays, too, stay in the first-level cache.

use smallvec::SmallVec;

use super::Evaluator;
use super::compiled::Binding;
use super::loops::{Call, Primitive};
use super::plan::{Action, Place, Step};
use crate::tile::{Extent, Tile};

#[expect(clippy::large_enum_variant, reason = "a box would be allocated for each series")]
enum Stage<'a> {
    /// With the bytes by which each of the call's tiles moves.
    Call(Primitive, Call, [isize; 4]),
    Loop(Binding<'a>),
}

impl Step {
    pub(super) fn suits_series(&self) -> bool {
        matches!(self.action, Action::Run(..) | Action::Fold(..) | Action::Loop(_))
    }
}

impl<'a> Evaluator<'a> {
    pub fn takes_series(&self) -> bool {
        self.plan.suits_series && !self.ahead.fetches_between_steps()
    }

    /// Evaluates `count` tiles, from each of which to the next the arrays move by `advances` bytes.
    ///
    /// # Safety
    /// As for [`Evaluator::run`] on each, and it [`Evaluator::takes_series`].
    pub unsafe fn run_series(
        &mut self,
        arrays: &[Tile],
        extent: Extent,
        advances: &[isize],
        count: usize,
    ) {
        self.aim(arrays, extent[1]);
        let mut stages = SmallVec::<[Stage; 8]>::new();
        for step in &self.plan.steps[self.plan.once..] {
            stages.push(self.bind(step, extent, advances));
        }
        for _ in 0..count {
            for stage in &mut stages {
                // SAFETY: as in `Plan::perform`, and the caller vouches for each tile.
                unsafe { stage.run_and_advance() };
            }
        }
    }

    #[inline(always)]
    fn bind(&self, step: &Step, extent: Extent, advances: &[isize]) -> Stage<'a> {
        let place = |value: u16| self.plan.values[usize::from(value)].place;
        let advance = |value| match place(value) {
            Place::Array(i) => advances[usize::from(i)],
            _ => 0,
        };
        match step.action {
            Action::Run(_, run) | Action::Fold(run, _) => {
                Stage::Call(run, step.call(&self.tiles, extent), step.call_values().map(advance))
            }
            Action::Loop(index) => Stage::Loop(self.plan.loops[usize::from(index)].bind(
                &self.tiles,
                step.extent(extent),
                |value| self.ahead.lead(place(value)),
                advance,
            )),
            _ => unreachable!("the step suits no series"),
        }
    }
}

impl Stage<'_> {
    /// # Safety
    /// The stage is at a tile whose earlier steps are done.
    #[inline(always)]
    unsafe fn run_and_advance(&mut self) {
        // SAFETY: passed on from the caller.
        unsafe {
            match self {
                Self::Loop(binding) => binding.run_and_advance(),
                Self::Call(run, call, advances) => {
                    run(call);
                    for (tile, advance) in call.tiles.iter_mut().zip(advances) {
                        tile.start = tile.start.wrapping_offset(*advance);
                    }
                }
            }
        }
    }
}
