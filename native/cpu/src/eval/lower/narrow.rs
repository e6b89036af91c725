//! Arithmetic on numbers of 8 and 16 bits as they are stored, where their lane would give the same.

use tenrec_core::DType::{self, *};
use tenrec_core::expr::{Binary, Compare, Form, TermId, Unary};

use super::Lowering;
use crate::eval::binary;
use crate::eval::operation::Operation;

const SIGN_OF_HALF: i64 = 1 << 15;

impl Lowering<'_> {
    /// Lowers the term in that way if it can, and with it a cast that follows.
    pub(super) fn lower_narrowly(&mut self, term: TermId) -> Option<()> {
        let (result, value) = match self.expr.terms[term].form {
            Form::Compare(Compare::NotEqual, a, b)
                if self.narrow_type(a, b)?.width() == 1
                    && self.expr.terms[b].form == Form::Literal(0) =>
            {
                (term, self.with_constant(Binary::Min, U8, a, 1))
            }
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
            Form::Unary(op, a) if self.is_stored(a) => {
                let result = self.narrowed(term, self.expr.dtype(a))?;
                (result, self.narrow_unary(op, a)?)
            }
            _ => return None,
        };
        self.forms[result].stored = Some(value);
        Some(())
    }

    /// Changes of sign and complements are binary ops with a constant.
    fn narrow_unary(&mut self, op: Unary, a: TermId) -> Option<u16> {
        let dtype = self.expr.dtype(a);
        Some(match (op, dtype) {
            (Unary::Negate, F16 | BF16) => {
                self.with_constant(Binary::BitwiseXor, U16, a, SIGN_OF_HALF)
            }
            (Unary::Abs, F16 | BF16) => {
                self.with_constant(Binary::BitwiseAnd, U16, a, SIGN_OF_HALF - 1)
            }
            (Unary::BitwiseNot, U8 | S8 | U16 | S16) => {
                self.with_constant(Binary::BitwiseXor, dtype, a, -1)
            }
            (Unary::Negate, U8 | S8 | U16 | S16) => self.negated(dtype, a),
            (Unary::Abs, S8 | S16) => {
                let (a, negated) = (self.stored(a), self.negated(dtype, a));
                self.pair(Operation::Binary(Binary::Max, dtype), dtype, a, negated)
            }
            _ => return None,
        })
    }

    fn with_constant(&mut self, op: Binary, dtype: DType, a: TermId, constant: i64) -> u16 {
        let (a, b) = (self.stored(a), self.literal(constant, dtype));
        self.pair(Operation::Binary(op, dtype), dtype, a, b)
    }

    fn negated(&mut self, dtype: DType, a: TermId) -> u16 {
        let (a, zero) = (self.stored(a), self.literal(0, dtype));
        self.pair(Operation::Binary(Binary::Subtract, dtype), dtype, zero, a)
    }

    /// The type in which both are at hand. Zero has the same bits in any that is no wider than its own.
    fn narrow_type(&self, a: TermId, b: TermId) -> Option<DType> {
        let (terms, dtype) = (&self.expr.terms, self.expr.dtype(a));
        let is_stored = |term: TermId| terms[term].dtype == dtype && self.is_stored(term);
        let is_zero = terms[b].form == Form::Literal(0) && terms[b].dtype.width() >= dtype.width();
        let suits = dtype.is_narrow_integer() && is_stored(a) && (is_stored(b) || is_zero);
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
