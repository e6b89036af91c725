//! Elementwise calls. Operands broadcast and may be of any types; the caller names the result's.

use smallvec::SmallVec;

use super::{Builder, broadcast_shapes};
use crate::expr::{Binary, Compare, Expr, Form, TermId, Unary};
use crate::{DType, Kernel, Kind, Result, Scalar, Value};

#[derive(Clone, Copy, Debug)]
pub enum Logical {
    And,
    Or,
    Xor,
}

impl Builder {
    /// One kernel. `define` gets a term for each argument and returns the result's.
    pub(super) fn map(
        &mut self,
        args: &[Value],
        out: DType,
        define: impl FnOnce(&mut Expr, &[TermId]) -> Result<TermId>,
    ) -> Result<Value> {
        let shape = broadcast_shapes(args.iter().map(|&arg| &self.spec(arg).shape[..]))?;
        let mut expr = Expr::default();
        let inputs: SmallVec<[TermId; 3]> = args
            .iter()
            .enumerate()
            .map(|(i, &arg)| expr.push(Form::Input(i), self.dtype(arg)))
            .collect();
        let result = define(&mut expr, &inputs)?;
        let result = expr.cast(result, out);
        expr.outputs.push(result);
        self.kernel(Kernel::Map { expr, shape: shape.clone() }, args, out, &shape)
    }

    pub fn cast(&mut self, x: Value, out: DType) -> Result<Value> {
        if self.dtype(x) == out { Ok(x) } else { self.map(&[x], out, |_, terms| Ok(terms[0])) }
    }

    pub fn unary(&mut self, op: Unary, x: Value, out: DType) -> Result<Value> {
        self.map(&[x], out, |expr, terms| expr.unary(op, terms[0], out))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value, out: DType) -> Result<Value> {
        if op == Binary::Pow
            && let Some(power) = self.multiplied_power(a, b, out)?
        {
            return Ok(power);
        }
        if op == Binary::Divide
            && let Some(reciprocal) = self.exact_reciprocal(a, b, out)
        {
            let b = self.full(Scalar::Real(reciprocal), out.lane(), &self.shape(b))?;
            return self.binary(Binary::Multiply, a, b, out);
        }
        let [a, b] = [self.restated(a, b, out)?, self.restated(b, a, out)?];
        self.map(&[a, b], out, |expr, terms| expr.binary(op, terms[0], terms[1], out))
    }

    /// Multiplying by it gives the same bits as dividing by a known power of two, only sooner.
    /// The gain is too small for an unknown divisor to count as missed.
    fn exact_reciprocal(&self, dividend: Value, divisor: Value, out: DType) -> Option<f64> {
        let floats = out.kind() == Kind::Float && self.dtype(dividend).kind() == Kind::Float;
        let divisor = self.known(divisor)?.uniform_value().filter(|_| floats)?.real();
        let is_power_of_two =
            divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs());
        is_power_of_two.then(|| divisor.recip())
    }

    /// Done here and not in a pass, so that eager and compiled code give the same bits.
    fn multiplied_power(
        &mut self,
        base: Value,
        exponent: Value,
        out: DType,
    ) -> Result<Option<Value>> {
        let Some(known) = self.known_scalar(exponent).filter(|&known| Expr::is_small_power(known))
        else {
            return Ok(None);
        };
        let shape = broadcast_shapes([&self.spec(base).shape[..], &self.spec(exponent).shape])?;
        let power =
            self.map(&[base], out, |expr, terms| Ok(expr.small_power(terms[0], known, out)))?;
        self.broadcast(power, &shape).map(Some)
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Result<Value> {
        let b = self.restated(b, a, self.dtype(a))?;
        let a = self.restated(a, b, self.dtype(b))?;
        self.map(&[a, b], DType::U8, |expr, terms| expr.compare(op, terms[0], terms[1]))
    }

    pub fn logical(&mut self, op: Logical, a: Value, b: Value) -> Result<Value> {
        let op = match op {
            Logical::And => Binary::BitwiseAnd,
            Logical::Or => Binary::BitwiseOr,
            Logical::Xor => Binary::BitwiseXor,
        };
        self.map(&[a, b], DType::U8, |expr, terms| {
            let (a, b) = (expr.truth(terms[0]), expr.truth(terms[1]));
            Ok(expr.push(Form::Binary(op, a, b), DType::U8))
        })
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value, out: DType) -> Result<Value> {
        self.map(&[condition, a, b], out, |expr, t| Ok(expr.select(t[0], t[1], t[2], out)))
    }

    /// The upper bound wins if the bounds cross.
    pub fn clip(&mut self, x: Value, low: Value, high: Value, out: DType) -> Result<Value> {
        self.map(&[x, low, high], out, |expr, terms| {
            let mut raised = expr.binary(Binary::Max, terms[0], terms[1], out)?;
            // The larger of a u64 and any integer is a u64, which an s64 result would wrap.
            if out == DType::S64 && terms[..2].iter().any(|&term| expr.dtype(term) == DType::U64) {
                raised = expr.cast(raised, DType::U64);
            }
            expr.binary(Binary::Min, raised, terms[2], out)
        })
    }

    pub(super) fn known_scalar(&self, value: Value) -> Option<Scalar> {
        let known = self.known(value);
        self.missed_a_number.update(|missed| missed || known.is_none());
        known?.uniform_value()
    }

    /// Restates a known integer in a type that holds it exactly: the lane of `dtype` when it meets a
    /// float, and `dtype` when it meets a narrow integer. That spares `x > 0` a
    /// comparison in a wider type.
    fn restated(&mut self, value: Value, other: Value, dtype: DType) -> Result<Value> {
        let (to, range) = match dtype {
            _ if self.dtype(other).kind() != dtype.kind() => return Ok(value),
            _ if dtype.kind() == Kind::Float => (dtype.lane(), -1 << 24..=1 << 24),
            DType::U8 | DType::U16 => (dtype, 0..=(1 << dtype.bits()) - 1),
            DType::S8 | DType::S16 => {
                (dtype, -1 << (dtype.bits() - 1)..=(1 << (dtype.bits() - 1)) - 1)
            }
            _ => return Ok(value),
        };
        if !self.dtype(value).is_integer() || self.dtype(value) == to {
            return Ok(value);
        }
        match self.known_scalar(value) {
            Some(known @ Scalar::Integer(n)) if range.contains(&n) => {
                self.full(known, to, &self.shape(value))
            }
            _ => Ok(value),
        }
    }
}
