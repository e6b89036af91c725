//! What fusion, which works backwards, needs to know about where each value comes from.

use super::group::row_length;
use crate::expr::{Binary, Expr, Form};
use crate::passes::plan::{Operand, Plan, Step};
use crate::{Kernel, Op};

/// The cost at one position, in nanoseconds, of about what storing and loading a result costs.
const CHEAP: f64 = 0.8;
/// A result this large, and this many times its inputs, is computed again whatever that costs.
const HUGE: usize = 16 << 20;
const HUGE_GROWTH: usize = 16;
/// A result this large is not in a core's caches when it is read.
const FAR: usize = 1 << 20;

#[derive(Clone, Copy, Default)]
pub struct Traits {
    /// Maps lead to it from the result of a product, or of a fold along rows, of its own size.
    pub follows_product: bool,
    pub follows_rows: bool,
    /// It is better computed by each reader than stored, as a broadcast or a widening is.
    pub is_worth_repeating: bool,
    /// It is folded from far more terms than there are numbers in its origins, as distances between
    /// all pairs of points are. The fold's own kernel can reuse those numbers.
    pub folds_pairs: bool,
    /// If it is much larger than its origins, their bytes and the cost of getting from them to it.
    growth: Option<(usize, f64)>,
}

pub fn of_values(plan: &Plan) -> Vec<Traits> {
    let mut all = vec![Traits::default(); plan.specs.len()];
    for step in plan.steps.iter().filter(|step| step.outs.len() == 1) {
        let (spec, mut traits) = (&plan.specs[step.outs[0]], Traits::default());
        traits.follows_product = matches!(step.op, Op::Kernel(Kernel::Dot { .. }));
        if let Some(length) = row_length(step) {
            traits.follows_rows = true;
            let origins = |arg: &Operand| {
                all[arg.value].growth.map_or(plan.bytes_read(arg), |(bytes, _)| bytes)
            };
            let bytes = step.args.iter().map(origins).fold(0, usize::saturating_add);
            traits.folds_pairs = bytes <= spec.bytes().saturating_mul(length) / HUGE_GROWTH;
        }
        if let Some(expr) = step.plain_map() {
            let (mut bytes, mut cost) = (0usize, expr.cost());
            for arg in &step.args {
                let (theirs, distinct) = (all[arg.value], arg.distinct());
                let same_size = distinct == spec.size();
                traits.follows_product |= same_size && theirs.follows_product;
                traits.follows_rows |= same_size && theirs.follows_rows;
                let stored = (if distinct > 1 { plan.bytes_read(arg) } else { 0 }, 0.0);
                let (more_bytes, more_cost) = theirs.growth.filter(|_| same_size).unwrap_or(stored);
                (bytes, cost) = (bytes.saturating_add(more_bytes), cost + more_cost);
            }
            let huge = spec.bytes() >= HUGE && bytes <= spec.bytes() / HUGE_GROWTH;
            traits.growth = (spec.size() > 1 && bytes <= spec.bytes() / 2).then_some((bytes, cost));
            let only_adjusts =
                is_adjustment(step, expr) && spec.bytes() >= FAR && !traits.follows_product;
            traits.is_worth_repeating =
                traits.growth.is_some() && (cost <= CHEAP || huge) || only_adjusts;
        }
        all[step.outs[0]] = traits;
    }
    all
}

/// Whether the map shifts or scales a large array by a few numbers, such as means.
fn is_adjustment(step: &Step, expr: &Expr) -> bool {
    use Binary::{Add, Multiply, Subtract};
    let (&[_, _, term], [a, b]) = (&expr.terms[..], &step.args[..]) else { return false };
    let [a, b] = [a, b].map(|arg| arg.distinct());
    matches!(term.form, Form::Binary(Add | Subtract | Multiply, 0, 1))
        && a.min(b) <= a.max(b) / HUGE_GROWTH
}
