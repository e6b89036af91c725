//! Arithmetic that is put off, so that its reader can go on in the same loop.

use tenrec_core::DType;
use tenrec_core::expr::{Binary, Expr, Fold, Form, TermId, Unary};

use super::{Forms, Lowering, commutes};
use crate::eval::chain::{Chain, OPERANDS};
use crate::eval::fold::Summand;
use crate::eval::plan::Reach;

/// Rows shorter than this are too short for the blocks of a chain.
const CHAINED_ROW: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub chain: Chain,
    pub operands: [u16; OPERANDS],
    pub reach: Reach,
}

impl Pending {
    pub fn only_step(self) -> Option<(Binary, u16, u16)> {
        Some((self.chain.only_step()?, self.operands[0], self.operands[Chain::operand(0)]))
    }
}

impl Lowering<'_> {
    pub(super) fn count_reads(&mut self) {
        let Expr { terms, outputs } = self.expr;
        for term in
            terms.iter().flat_map(|term| term.form.operands()).chain(outputs.iter().copied())
        {
            self.forms[term].reads = self.forms[term].reads.saturating_add(1);
        }
        for term in terms {
            let Form::Row(Fold::Sum, summed) = term.form else { continue };
            self.forms[summed].is_summed = true;
            if let Form::Binary(_, root, _) = terms[summed].form
                && self.is_summed_square(summed)
            {
                self.forms[root].squared_reads = 2;
            }
        }
    }

    pub(super) fn start(&self, lane: DType, value: u16) -> Pending {
        Pending { chain: Chain::new(lane), operands: [value; OPERANDS], reach: self.reach(value) }
    }

    /// `pending` with one more step, if one loop can do that well.
    pub(super) fn then(&self, mut pending: Pending, op: Binary, right: u16) -> Option<Pending> {
        let (reach, whole) = (self.reach(right), Reach::ROWS | Reach::COLS);
        let parts_rows = reach.inner() != Reach::NONE && !reach.has(whole);
        let suits = pending.reach.has(reach | Reach::COLS)
            && !(parts_rows && pending.reach.has(whole) && self.has_rows_under(CHAINED_ROW));
        pending.chain = pending.chain.then(op, &mut pending.operands, right).filter(|_| suits)?;
        Some(pending)
    }

    /// Does `op` in one loop with the pending arithmetic of an operand, if that is possible.
    pub(super) fn after_pending(&mut self, op: Binary, a: TermId, b: TermId) -> Option<Pending> {
        let is_slow =
            |term: TermId| self.forms[term].pending.map(|pending| pending.chain.is_slow());
        let (left, right) = if commutes(op) && is_slow(b) > is_slow(a) { (b, a) } else { (a, b) };
        let pending = self.forms[left].pending?;
        let right = self.in_lane(right);
        self.then(pending, op, right)
    }

    pub(super) fn chain_through(&mut self, function: Unary, a: TermId) -> Pending {
        let through = |mut pending: Pending| {
            pending.chain = pending.chain.through(function, &mut pending.operands)?;
            Some(pending)
        };
        let mut pending = self.forms[a].pending.and_then(through).unwrap_or_else(|| {
            let a = self.in_lane(a);
            through(self.start(DType::F32, a)).expect("an empty chain has room")
        });
        pending.chain.may_overflow = function == Unary::Exp && !self.is_less_its_maximum(a);
        pending
    }

    /// As in a softmax. Such a term is never positive.
    fn is_less_its_maximum(&self, term: TermId) -> bool {
        let form = |term: TermId| self.expr.terms[term].form;
        let Form::Binary(Binary::Subtract, a, b) = form(term) else { return false };
        form(b) == Form::Row(Fold::Max, a)
    }

    /// Only a term with one reader can wait for it, but a sum of squared distances does not count.
    pub(super) fn put_off(&mut self, term: TermId, pending: Pending) {
        self.forms[term].pending = Some(pending);
        let Forms { reads, squared_reads, .. } = self.forms[term];
        let spared = if self.distances(term).is_some() { squared_reads } else { 0 };
        if !(1..=1 + spared).contains(&reads) {
            self.in_lane(term);
        }
    }

    /// For a sum that makes the squares in `term` as it adds them: how, and from what.
    pub(super) fn sum_of_squares(&self, term: TermId) -> Option<(Summand, [u16; 2])> {
        if let Some(sides) = self.forms[term].squared_distances {
            return Some((Summand::SquaredDistance, sides));
        }
        let (op, a, b) = self.forms[term].pending?.only_step()?;
        (op == Binary::Multiply && a == b).then_some((Summand::Square, [a; 2]))
    }

    /// Whether the term is a square that only a row's sum reads.
    pub(super) fn is_summed_square(&self, term: TermId) -> bool {
        let Forms { reads, is_summed, .. } = self.forms[term];
        matches!(self.expr.terms[term].form, Form::Binary(Binary::Multiply, a, b) if a == b)
            && is_summed
            && reads == 1
    }

    /// The rows and their centres, if the term is their difference and is still put off.
    pub(super) fn distances(&self, term: TermId) -> Option<[u16; 2]> {
        let (op, rows, centres) = self.forms[term].pending?.only_step()?;
        (op == Binary::Subtract && !self.reach(centres).has(Reach::COLS)).then_some([rows, centres])
    }
}
