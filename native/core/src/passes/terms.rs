//! Builds one expression out of others, with each distinct input and term once.

use rustc_hash::FxHashMap;

use super::plan::Operand;
use crate::DType;
use crate::expr::{Expr, Form, Term, TermId};

#[derive(Default)]
pub struct Terms {
    pub expr: Expr,
    pub args: Vec<Operand>,
    ids: FxHashMap<Term, TermId>,
}

impl Terms {
    pub fn add(&mut self, form: Form, dtype: DType) -> TermId {
        *self.ids.entry(Term { form, dtype }).or_insert_with(|| self.expr.push(form, dtype))
    }

    pub fn input(&mut self, operand: &Operand, dtype: DType) -> TermId {
        let position = self.args.iter().position(|arg| arg == operand).unwrap_or_else(|| {
            self.args.push(operand.clone());
            self.args.len() - 1
        });
        self.add(Form::Input(position), dtype)
    }

    /// Adds the terms of `expr`, and returns its outputs. `place` gets each term with its
    /// operands renumbered, and must replace at least the inputs.
    pub fn splice(
        &mut self,
        expr: &Expr,
        mut place: impl FnMut(&mut Self, Term) -> Option<TermId>,
    ) -> smallvec::SmallVec<[TermId; 2]> {
        let mut ids = smallvec::SmallVec::<[TermId; 16]>::new();
        for mut term in expr.terms.iter().copied() {
            term.form.operands_mut().into_iter().for_each(|id| *id = ids[*id]);
            ids.push(place(self, term).unwrap_or_else(|| self.add(term.form, term.dtype)));
        }
        expr.outputs.iter().map(|&output| ids[output]).collect()
    }

    /// The expression so far, without unused terms and inputs, and its arguments. Leaves `self`
    /// ready for another.
    pub fn finish(&mut self, outputs: &[TermId]) -> (Expr, Vec<Operand>) {
        let terms = &self.expr.terms;
        let mut ids: smallvec::SmallVec<[Option<TermId>; 32]> =
            smallvec::smallvec![None; terms.len()];
        outputs.iter().for_each(|&output| ids[output] = Some(0));
        for (id, term) in terms.iter().enumerate().rev() {
            if ids[id].is_some() {
                term.form.operands().into_iter().for_each(|operand| ids[operand] = Some(0));
            }
        }
        let (mut expr, mut args) = (Expr::default(), Vec::with_capacity(self.args.len()));
        expr.terms.reserve(terms.len());
        // Inputs are numbered in the order of their terms.
        let mut given = self.args.drain(..);
        for (id, Term { mut form, dtype }) in self.expr.terms.drain(..).enumerate() {
            let arg = matches!(form, Form::Input(_)).then(|| given.next()).flatten();
            if ids[id].is_some() {
                if let Some(arg) = arg {
                    form = Form::Input(args.len());
                    args.push(arg);
                }
                form.operands_mut().into_iter().for_each(|id| *id = ids[*id].expect("a used term"));
                ids[id] = Some(expr.push(form, dtype));
            }
        }
        expr.outputs.extend(outputs.iter().filter_map(|&output| ids[output]));
        self.ids.clear();
        (expr, args)
    }
}
