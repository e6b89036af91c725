//! Rewrites of single maps and reductions.

use smallvec::SmallVec;

use super::Simplifier;
use crate::expr::{Binary, Compare, Expr, Form, Term, TermId};
use crate::graph::Values;
use crate::passes::plan::{Operand, Step};
use crate::passes::terms::Terms;
use crate::{Axes, Kernel, Op, Scalar, Shape};

/// Integers up to this size, such as shift counts, are written into expressions. Others stay
/// arguments, so that a device which compiles expressions can reuse its kernels.
const MAX_LITERAL: i128 = 64;

impl Simplifier<'_> {
    pub(super) fn map(&mut self, Step { op, args, outs }: Step) -> Operand {
        let (expr, shape, reduction) = match op {
            Op::Kernel(Kernel::Map { expr, shape }) => (expr, shape, None),
            Op::Kernel(Kernel::Reduce { expr, shape, fold, axes }) => {
                (expr, shape, Some((fold, axes)))
            }
            _ => unreachable!("the caller matched a map or a reduction"),
        };
        let (mut expr, mut args) = self.with_known_inputs(expr, args);
        match reduction {
            Some((fold, axes)) if axes.iter().any(|&axis| shape[axis] > 1) => {
                return self.add_one(Step {
                    op: Op::Kernel(Kernel::Reduce { expr, shape, fold, axes }),
                    args,
                    outs,
                });
            }
            Some(_) => expr.outputs[0] = expr.cast(expr.outputs[0], self.plan.specs[outs[0]].dtype),
            None if expr.has_rows() => {
                return self.add_one(Step {
                    op: Op::Kernel(Kernel::Map { expr, shape }),
                    args,
                    outs,
                });
            }
            None => {}
        }

        // Along an axis that no argument moves along, one result serves for all.
        let mut space = shape.clone();
        for axis in 0..shape.len() {
            if shape[axis] > 1 && args.iter().all(|arg| arg.layout.strides[axis] == 0) {
                args.iter_mut().for_each(|arg| arg.cut(axis, &(0..1)));
                space[axis] = 1;
            }
        }
        let order = self.memory_order(&args);
        if let Some(order) = &order {
            args.iter_mut().for_each(|arg| *arg = arg.transposed(order.iter().copied()));
            space = order.iter().map(|&axis| space[axis]).collect::<Shape>();
        }
        self.plan.specs[outs[0]].shape = space.clone();
        if let Some(rectified) = self.rectified(&expr, &args) {
            args[0] = rectified;
        }
        let mut result =
            self.add_one(Step { op: Op::Kernel(Kernel::Map { expr, shape: space }), args, outs });
        if let Some(order) = order {
            result = result.transposed(crate::layout::inverse(&order));
        }
        result.broadcast(&shape)
    }

    /// For `x > c`, an earlier `max(x, c)`, which compares alike. The gradient of a ReLU then
    /// needs only its result, so what went into it is not kept, nor even stored.
    fn rectified(&mut self, expr: &Expr, args: &[Operand]) -> Option<Operand> {
        let [x, bound, Term { form: Form::Compare(Compare::Greater, 0, 1), .. }] = expr.terms[..]
        else {
            return None;
        };
        ([x.form, bound.form] == [Form::Input(0), Form::Input(1)]
            && self.scalar(&args[1]).is_some())
        .then_some(())?;
        let (mut expr, spec) = (expr.clone(), self.plan.spec(&args[0]));
        expr.terms[2] = Term { form: Form::Binary(Binary::Max, 0, 1), dtype: x.dtype };
        let op = Op::Kernel(Kernel::Map { expr, shape: spec.shape.clone() });
        let maximum = Step {
            op,
            args: args.to_vec(),
            outs: Values::from_slice(&[self.plan.new_value(spec, true)]),
        };
        Some(self.plan.whole(self.plan.steps[self.seen.find(&maximum, &self.plan).ok()?].outs[0]))
    }

    /// If all full-size arguments are transposed alike, the order of axes that undoes it. The map
    /// then runs through memory in order, and the transpose moves to its readers.
    fn memory_order(&self, args: &[Operand]) -> Option<Axes> {
        let mut full = args.iter().filter(|arg| !arg.layout.is_broadcast()).peekable();
        let first = *full.peek().filter(|first| !first.layout.is_row_major())?;
        let order = first.layout.memory_order();
        let restored = |arg: &Operand| {
            self.plan.dense[arg.value]
                && arg.transposed(order.iter().copied()).layout.is_row_major()
        };
        full.all(restored).then_some(order)
    }

    /// Merges repeated arguments, writes small integers in, and multiplies out small powers.
    fn with_known_inputs(&mut self, expr: Expr, args: Vec<Operand>) -> (Expr, Vec<Operand>) {
        let known: SmallVec<[_; 3]> = args.iter().map(|arg| self.scalar(arg)).collect();
        let is_literal = |known: &Option<Scalar>| matches!(known, Some(Scalar::Integer(n)) if n.abs() <= MAX_LITERAL);
        let is_power = |term: &Term| matches!(term.form, Form::Binary(Binary::Pow, ..));
        let repeats = (1..args.len()).any(|i| args[..i].contains(&args[i]));
        if known.iter().all(Option::is_some)
            || !(repeats || known.iter().any(is_literal) || expr.terms.iter().any(is_power))
        {
            return (expr, args);
        }
        let number = |terms: &Terms, id: TermId| match terms.expr.terms[id].form {
            Form::Literal(n) => Some(Scalar::Integer(n.into())),
            Form::Input(position) => {
                known[args.iter().position(|arg| *arg == terms.args[position])?]
            }
            _ => None,
        };
        let outputs = self.terms.splice(&expr, |terms, Term { form, dtype }| match form {
            Form::Input(i) => Some(match known[i] {
                Some(Scalar::Integer(n)) if is_literal(&known[i]) => {
                    terms.add(Form::Literal(n as i64), dtype)
                }
                _ => terms.input(&args[i], dtype),
            }),
            Form::Cast(a) if dtype == dtype.lane() && !dtype.is_complex() => {
                match terms.expr.terms[a].form {
                    literal @ Form::Literal(0..=64) => Some(terms.add(literal, dtype)),
                    _ => None,
                }
            }
            Form::Binary(Binary::Pow, base, exponent) => {
                let exponent =
                    number(terms, exponent).filter(|&known| Expr::is_small_power(known))?;
                Some(terms.expr.small_power(base, exponent, dtype))
            }
            _ => None,
        });
        self.terms.finish(&outputs)
    }
}
