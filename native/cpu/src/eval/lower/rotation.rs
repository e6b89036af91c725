//! `(x << n | x >> 32 - n) ^ y` in one step, which is most of the work of drawing random bits.

use tenrec_core::DType::U32;
use tenrec_core::expr::{Binary::*, Form, TermId};

use super::Lowering;
use crate::eval::operation::Operation;
use crate::eval::plan::Action;

struct Rotation {
    rotated: TermId,
    count: TermId,
    mixed: TermId,
    /// The shifts and their union, which nothing else reads.
    parts: [TermId; 3],
}

impl Lowering<'_> {
    /// Marks the terms that need no steps of their own. Reads are counted by then.
    pub(super) fn find_rotations(&mut self) {
        for term in 0..self.expr.terms.len() {
            for part in self.rotation(term).into_iter().flat_map(|rotation| rotation.parts) {
                self.forms[part].is_in_rotation = true;
            }
        }
    }

    /// The term's value, if it is of that form.
    pub(super) fn lower_rotation(&mut self, term: TermId) -> Option<u16> {
        let Rotation { rotated, count, mixed, .. } = self.rotation(term)?;
        let [rotated, mixed, count] = [rotated, mixed, count].map(|term| self.in_lane(term));
        let reach = self.reach(rotated) | self.reach(mixed);
        let rotated = self.spread(rotated, reach, U32.width());
        Some(self.compute(Action::run(Operation::Rotation), reach, [rotated, mixed, count]))
    }

    fn rotation(&self, term: TermId) -> Option<Rotation> {
        let form =
            |term: TermId| (self.expr.dtype(term) == U32).then(|| self.expr.terms[term].form);
        let Form::Binary(BitwiseXor, union, mixed) = form(term)? else { return None };
        let Form::Binary(BitwiseOr, high, low) = form(union)? else { return None };
        let Form::Binary(LeftShift, rotated, count) = form(high)? else { return None };
        let Form::Literal(left @ 1..32) = form(count)? else { return None };
        let Form::Binary(RightShift, same, rest) = form(low)? else { return None };
        let parts = [high, low, union];
        let suits = same == rotated
            && form(rest)? == Form::Literal(32 - left)
            && parts.iter().all(|&part| self.forms[part].reads == 1);
        suits.then_some(Rotation { rotated, count, mixed, parts })
    }
}
