//! The extremes of narrow integers are found as they are stored, and the expression is applied to those.

use std::slice;

use smallvec::SmallVec;
use tenrec_core::expr::{Compare, Expr, Fold, Form, Term};
use tenrec_core::{Array, Bound, Buffer, Kind, Result, Routine, Spec};

use super::Prepared;
use crate::map;
use crate::scratch::Scratch;
use crate::setup::Setup;
use crate::workers::Workers;

/// Whether the expression is an input of narrow integers, or whether an unsigned one is true.
pub fn keeps_order(expr: &Expr) -> bool {
    let forms: SmallVec<[Form; 3]> = expr.terms.iter().take(4).map(|term| term.form).collect();
    let is_truth =
        matches!(forms[..], [_, Form::Literal(0), Form::Compare(Compare::NotEqual, 0, 1)]);
    let Term { form, dtype } = expr.terms[0];
    form == Form::Input(0)
        && dtype.is_narrow_integer()
        && (forms.len() == 1 || is_truth && dtype.kind() == Kind::Unsigned)
        && expr.outputs[0] == forms.len() - 1
}

/// The fold, the array for its extremes, and the expression that makes the output of those.
fn stages(
    expr: &Expr,
    shape: &[usize],
    fold: Fold,
    args: &[Array],
    out: &Array,
) -> Result<(Prepared, [Array; 1], Expr)> {
    let spec = Spec::new(args[0].dtype(), out.shape())?;
    let extremes = Array::new(Buffer::host(spec.bytes())?, &spec);
    let mut widening = expr.clone();
    widening.outputs[0] = widening.cast(expr.outputs[0], out.dtype());
    Ok((
        Prepared::new(&Expr::identity(spec.dtype), shape, fold, args, &extremes),
        [extremes],
        widening,
    ))
}

/// # Safety
/// As for [`super::run`], with an expression that [`keeps_order`].
pub unsafe fn run(
    workers: &Workers,
    expr: &Expr,
    shape: &[usize],
    fold: Fold,
    args: &[Array],
    out: &Array,
) -> Result<()> {
    let (folding, extremes, widening) = stages(expr, shape, fold, args, out)?;
    // SAFETY: passed on from the caller, and the extremes are new.
    unsafe {
        folding.run(workers, args, &extremes[0])?;
        map::run(workers, &widening, out.shape(), &extremes, slice::from_ref(out))
    }
}

struct Short {
    folding: Prepared,
    bytes: usize,
    widening: Routine,
}

pub fn routine(
    expr: &Expr,
    shape: &[usize],
    fold: Fold,
    args: &[Array],
    out: &Array,
) -> Option<Routine> {
    let (folding, extremes, widening) = stages(expr, shape, fold, args, out).ok()?;
    match map::set_up(&widening, out.shape(), &extremes, slice::from_ref(out))? {
        Setup::Routine(widening) if folding.is_brief() => {
            Some(Box::new(Short { folding, bytes: extremes[0].bytes(), widening }))
        }
        _ => None,
    }
}

impl Bound for Short {
    unsafe fn run(&self, addresses: &[*mut u8]) -> bool {
        let (&[x, out], Ok(mut room)) = (addresses, Scratch::new(self.bytes)) else { return false };
        let extremes = room.address();
        // SAFETY: passed on from the caller, and the room stands for the array of extremes.
        unsafe { Bound::run(&self.folding, &[x, extremes]) && self.widening.run(&[extremes, out]) }
    }
}
