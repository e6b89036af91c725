//! What the kernels that evaluate expressions share: how threads group elements, and which
//! launches can fail.

use tenrec_core::Scalar;
use tenrec_core::expr::{Binary, Expr, Form, TermId, Unary};
use tenrec_core::layout::Dim;

use crate::faults::Explanation;
use crate::launch::Params;
use crate::memory::WIDEST_ACCESS;
use crate::operand::{Operand, Place};
use crate::source::{Access, Expression};

/// A kernel holds a copy of its expression for each element that a thread takes. Beyond this many
/// terms in all, compiling takes longer and registers run out.
const MAX_TERMS: usize = 512;
/// More loads in flight than this gain nothing.
const MAX_LOADS: usize = 12;

/// An expression over operands whose elements are grouped along one axis.
pub struct Grouping<'a> {
    pub expr: &'a Expr,
    /// The inputs, then any outputs.
    pub operands: &'a [Operand],
    pub inputs: usize,
    pub axis: &'a Dim,
}

impl Grouping<'_> {
    /// The widest groups that every output, and some operand, can be accessed in as a whole.
    /// Groups start at any position of the `others` axes.
    pub fn widest(&self, others: &[&[Dim]]) -> Expression {
        let moving =
            self.operands.iter().zip(&self.axis.strides).filter(|(_, stride)| **stride != 0);
        let width = moving.map(|(operand, _)| operand.dtype.width()).max().unwrap_or(WIDEST_ACCESS);
        let group =
            (WIDEST_ACCESS / width).min(1 << (MAX_TERMS / self.expr.terms.len()).max(1).ilog2());
        let wide = self.with_group(group, others);
        let has =
            |from: usize, wanted| wide.operands[from..].iter().any(|&(_, access)| access == wanted);
        if has(0, Access::Packed) && !has(self.inputs, Access::Strided) {
            wide
        } else {
            self.single()
        }
    }

    /// Groups of one element.
    pub fn single(&self) -> Expression {
        self.with_group(1, &[])
    }

    fn with_group(&self, group: usize, others: &[&[Dim]]) -> Expression {
        let access = |i: usize, operand: &Operand| {
            let aligned = || {
                operand.address().is_multiple_of((group * operand.dtype.width()) as u64)
                    && others
                        .iter()
                        .flat_map(|dims| dims.iter())
                        .all(|dim| dim.strides[i] % group as isize == 0)
            };
            match self.axis.strides[i] {
                _ if operand.is_scalar() => Access::Scalar,
                0 if group > 1 || i >= self.inputs && self.expr.has_rows() => Access::Repeated,
                1 if group > 1 && aligned() => Access::Packed,
                _ => Access::Strided,
            }
        };
        let operands = self
            .operands
            .iter()
            .enumerate()
            .map(|(i, operand)| (operand.dtype, access(i, operand)));
        Expression {
            expr: self.expr.clone(),
            operands: operands.collect(),
            inputs: self.inputs,
            group,
        }
    }

    /// The fault slot and the operands, with which all these kernels' parameters start.
    pub fn params(&self) -> Params {
        let mut params = Params::with_fault_slot();
        for (operand, &step) in self.operands.iter().zip(&self.axis.strides) {
            match operand.place {
                Place::Memory { address, .. } => params.word(address).word(step as u64),
                Place::Scalar(bytes) => {
                    let bits = u128::from_le_bytes(bytes);
                    params.word(bits as u64).word((bits >> 64) as u64)
                }
            };
        }
        params
    }

    /// `None` if no term can fail, which spares the call a wait.
    pub fn explanation(&self) -> Option<Explanation> {
        let mut fallible = self.expr.terms.iter().filter(|term| term.can_fail());
        if fallible.all(|term| self.is_harmless(term.form)) {
            return None;
        }
        let terms = self.expr.terms.clone();
        Some(Box::new(move |site, value| match terms[site].form {
            Form::Binary(op, ..) => op.fault(value as i64),
            _ => Unary::zero_divisor(),
        }))
    }

    fn is_harmless(&self, form: Form) -> bool {
        let (suspect, lowest) = match form {
            Form::Binary(Binary::Pow | Binary::LeftShift | Binary::RightShift, _, b) => (b, 0),
            Form::Binary(_, _, b) | Form::Unary(_, b) => (b, 1),
            _ => return false,
        };
        self.known_integer(suspect).is_some_and(|value| (lowest..=i32::MAX.into()).contains(&value))
    }

    /// The value behind a term, looking through the casts that keep any s32.
    fn known_integer(&self, mut id: TermId) -> Option<i128> {
        loop {
            let term = self.expr.terms[id];
            let keeps = term.dtype.is_integer() && term.dtype.bits() >= 32;
            match term.form {
                Form::Cast(inner) if keeps => id = inner,
                Form::Literal(value) if keeps => return Some(value.into()),
                Form::Input(i) => {
                    let Place::Scalar(bytes) = &self.operands[i].place else { return None };
                    let Scalar::Integer(value) =
                        Scalar::decode(&bytes[..term.dtype.width()], term.dtype)?
                    else {
                        return None;
                    };
                    return Some(value);
                }
                _ => return None,
            }
        }
    }
}

/// How many groups a thread takes at once: `wanted`, a power of two, or fewer for a large expression.
pub fn items(expression: &Expression, wanted: usize) -> usize {
    let inputs = &expression.operands[..expression.inputs];
    let loads = inputs.iter().filter(|(_, access)| *access != Access::Scalar).count().max(1);
    wanted.min(1 << most_items(expression).min(MAX_LOADS / loads).max(1).ilog2())
}

/// How many groups a kernel has room to evaluate at once.
pub fn most_items(expression: &Expression) -> usize {
    (MAX_TERMS / (expression.group * expression.expr.terms.len())).max(1)
}
