//! Arithmetic on integers of 8 and 16 bits as they are stored, where their lane would give the same.

use tenrec_core::DType::{self, *};
use tenrec_core::expr::{Form, TermId};

use super::Lowering;
use crate::eval::binary;
use crate::eval::operation::Operation;

impl Lowering<'_> {
    /// Lowers the term in that way if it can, and with it a cast that follows.
    pub(super) fn lower_narrowly(&mut self, term: TermId) -> Option<()> {
        let (result, value) = match self.expr.terms[term].form {
            Form::Compare(op, a, b) => {
                let dtype = self.narrow_type(a, b)?;
                let [a, b] = [a, b].map(|term| self.stored(term));
                (term, self.compare(op, dtype, a, b))
            }
            Form::Binary(op, a, b) => {
                let dtype = self.narrow_type(a, b)?;
                let result = self.narrowed(term, dtype).filter(|_| binary::works_narrowly(op))?;
                let [a, b] = [a, b].map(|term| self.stored(term));
                let (a, b) = self.operands(op, dtype, a, b);
                (result, self.pair(Operation::Binary(op, dtype), dtype, a, b))
            }
            _ => return None,
        };
        self.forms[result].stored = Some(value);
        Some(())
    }

    /// The type in which both are at hand. Zero has the same bits in any that is no wider than its own.
    fn narrow_type(&self, a: TermId, b: TermId) -> Option<DType> {
        let (terms, dtype) = (&self.expr.terms, self.expr.dtype(a));
        let is_stored = |term: TermId| {
            terms[term].dtype == dtype
                && (matches!(terms[term].form, Form::Input(_)) || self.forms[term].stored.is_some())
        };
        let is_zero = terms[b].form == Form::Literal(0) && terms[b].dtype.width() >= dtype.width();
        let suits =
            matches!(dtype, U8 | S8 | U16 | S16) && is_stored(a) && (is_stored(b) || is_zero);
        suits.then_some(dtype)
    }

    /// The term itself if it has that type, or else its only reader if that is a cast to it.
    fn narrowed(&self, term: TermId, dtype: DType) -> Option<TermId> {
        if self.expr.dtype(term) == dtype {
            return Some(term);
        }
        let next = self.expr.terms.get(term + 1)?;
        let is_only_cast = (next.form, next.dtype) == (Form::Cast(term), dtype)
            && self.forms[term].reads <= 1
            && !self.expr.outputs.contains(&term);
        is_only_cast.then_some(term + 1)
    }
}
