//! Elementwise ops as terms: the lane each is computed in, and the cases that one lane cannot
//! get right, such as comparing s64 with u64.

use crate::expr::{Binary, Compare, Expr, Form, TermId, Unary};
use crate::{DType, Kind, Result, Scalar, ensure};

impl Expr {
    fn literal(&mut self, value: i64, dtype: DType) -> TermId {
        self.push(Form::Literal(value), dtype)
    }

    fn apply(&mut self, op: Binary, a: TermId, b: TermId) -> TermId {
        self.push(Form::Binary(op, a, b), self.dtype(a).lane())
    }

    fn test(&mut self, op: Compare, a: TermId, b: TermId) -> TermId {
        self.push(Form::Compare(op, a, b), DType::U8)
    }

    fn test_zero(&mut self, op: Compare, a: TermId) -> TermId {
        let zero = self.literal(0, self.dtype(a).lane());
        self.test(op, a, zero)
    }

    /// 1 where the term is not zero, NaN included.
    pub(super) fn truth(&mut self, a: TermId) -> TermId {
        self.test_zero(Compare::NotEqual, a)
    }

    pub(super) fn select(&mut self, condition: TermId, a: TermId, b: TermId, out: DType) -> TermId {
        let is_mask = self.dtype(condition).lane() == DType::S32;
        let condition = if is_mask { condition } else { self.truth(condition) };
        let (a, b) = (self.cast(a, out), self.cast(b, out));
        self.push(Form::Select(condition, a, b), out)
    }

    pub(super) fn unary(&mut self, op: Unary, a: TermId, out: DType) -> Result<TermId> {
        use Unary::*;
        let from = self.dtype(a);
        match op {
            Floor | Ceil | Round if from.is_integer() => return Ok(a),
            IsNan | IsInfinity if from.is_integer() => return Ok(self.literal(0, out)),
            Imag if !from.is_complex() => return Ok(self.literal(0, out)),
            Sign if from.is_complex() => return Ok(self.direction(a)),
            _ => {}
        }
        let on_own_type = matches!(op, IsNan | IsInfinity | Imag | Abs) || op.accepts(Kind::Signed);
        let lane = if on_own_type { from.lane() } else { out.lane() };
        let accepted = op.accepts(lane.kind()) && (lane.is_complex() || !from.is_complex());
        ensure!(accepted, "{} is not defined for type {from}", op.name());
        let mut a = self.widen(a, lane);
        let counts_narrow_bits = matches!(op, PopulationCount | CountLeadingZeros) && from != lane;
        if counts_narrow_bits {
            let mask = self.literal((1 << from.bits()) - 1, lane);
            a = self.apply(Binary::BitwiseAnd, a, mask);
        }
        let result = self.push(Form::Unary(op, a), op.result(lane));
        if counts_narrow_bits && op == CountLeadingZeros {
            let unused = self.literal(32 - from.bits() as i64, lane);
            return Ok(self.apply(Binary::Subtract, result, unused));
        }
        Ok(result)
    }

    /// A complex number over its magnitude, or zero.
    fn direction(&mut self, z: TermId) -> TermId {
        let dtype = self.dtype(z);
        let size = self.push(Form::Unary(Unary::Abs, z), dtype.component());
        let divisor = self.cast(size, dtype);
        let unit = self.apply(Binary::Divide, z, divisor);
        self.select(size, unit, z, dtype)
    }

    pub(super) fn binary(
        &mut self,
        op: Binary,
        a: TermId,
        mut b: TermId,
        out: DType,
    ) -> Result<TermId> {
        let (left, right) = (self.dtype(a), self.dtype(b));
        let unsuited = [out, left, right]
            .into_iter()
            .find(|dtype| !op.accepts(dtype.kind()) && (*dtype == out || !dtype.is_integer()));
        ensure!(
            unsuited.is_none(),
            "{} is not defined for type {}",
            op.name(),
            unsuited.unwrap_or(out)
        );
        if op == Binary::Divide && left.is_integer() && right.is_integer() {
            b = self.push(Form::Unary(Unary::CheckDivisor, b), right);
        }
        if out == DType::S64
            && (left == DType::U64 || right == DType::U64)
            && let Some(exact) = self.with_u64(op, a, b)?
        {
            return Ok(exact);
        }
        if out.kind() == Kind::Unsigned && right.kind() == Kind::Signed && out == out.lane() {
            b = self.refuse_negative(op, b);
        }
        let (a, b) = (self.widen(a, out), self.widen(b, out));
        Ok(self.apply(op, a, b))
    }

    /// Raises as `op` does for a negative right operand, before an unsigned lane hides its sign.
    fn refuse_negative(&mut self, op: Binary, b: TermId) -> TermId {
        if !matches!(op, Binary::Pow | Binary::LeftShift | Binary::RightShift) {
            return b;
        }
        let one = self.literal(1, self.dtype(b).lane());
        let probe = self.apply(op, one, b);
        let zero = self.apply(Binary::BitwiseXor, probe, probe);
        self.apply(Binary::BitwiseOr, b, zero)
    }

    /// The ops for which wrapping a u64 operand to s64 first would change the wrapped result.
    fn with_u64(&mut self, op: Binary, a: TermId, b: TermId) -> Result<Option<TermId>> {
        Ok(Some(match op {
            Binary::Min | Binary::Max => {
                let order = if op == Binary::Min { Compare::Less } else { Compare::Greater };
                let first = self.compare(order, a, b)?;
                self.select(first, a, b, DType::S64)
            }
            Binary::Quotient | Binary::Remainder => {
                let ((a, a_negative), (b, b_negative)) = (self.magnitude(a), self.magnitude(b));
                let negative = match op {
                    Binary::Quotient => self.apply(Binary::BitwiseXor, a_negative, b_negative),
                    _ => a_negative,
                };
                let result = self.apply(op, a, b);
                let negated = self.push(Form::Unary(Unary::Negate, result), DType::U64);
                self.select(negative, negated, result, DType::S64)
            }
            Binary::RightShift if self.dtype(a) == DType::U64 => {
                self.binary(op, a, b, DType::U64)?
            }
            Binary::Pow | Binary::LeftShift if self.dtype(b) == DType::U64 => {
                self.binary(op, a, b, DType::U64)?
            }
            Binary::RightShift => {
                let width = self.literal(64, DType::U64);
                let count = self.apply(Binary::Min, b, width);
                let (a, count) = (self.widen(a, DType::S64), self.cast(count, DType::S64));
                self.apply(op, a, count)
            }
            _ => return Ok(None),
        }))
    }

    /// An integer's absolute value as u64, and whether it is negative.
    fn magnitude(&mut self, a: TermId) -> (TermId, TermId) {
        let (negative, bits) = (self.test_zero(Compare::Less, a), self.cast(a, DType::U64));
        let negated = self.push(Form::Unary(Unary::Negate, bits), DType::U64);
        (self.select(negative, negated, bits, DType::U64), negative)
    }

    pub(crate) fn is_small_power(exponent: Scalar) -> bool {
        [2.0, 3.0, 4.0].contains(&exponent.real())
    }

    /// `a` to a small whole power, by multiplying.
    pub(crate) fn small_power(&mut self, a: TermId, exponent: Scalar, out: DType) -> TermId {
        let a = self.widen(a, out);
        let square = self.apply(Binary::Multiply, a, a);
        match exponent.real() as u8 {
            2 => square,
            3 => self.apply(Binary::Multiply, square, a),
            _ => self.apply(Binary::Multiply, square, square),
        }
    }

    /// Compares exact values, whatever the two types.
    pub(super) fn compare(&mut self, op: Compare, a: TermId, b: TermId) -> Result<TermId> {
        let (left, right) = (self.dtype(a), self.dtype(b));
        let ordered = !matches!(op, Compare::Equal | Compare::NotEqual);
        let complex = left.is_complex() || right.is_complex();
        ensure!(!(ordered && complex), "{} is not defined for complex numbers", op.name());
        let lanes = [DType::S32, DType::U32, DType::S64, DType::U64, DType::F32, DType::F64];
        let common = lanes.into_iter().find(|&lane| holds(lane, left) && holds(lane, right));
        if let Some(lane) = common.or(complex.then_some(DType::C128)) {
            let (a, b) = (self.widen(a, lane), self.widen(b, lane));
            return Ok(self.test(op, a, b));
        }
        // One side is a 64-bit integer. Its f64 image settles every case but a tie.
        let (rough_a, rough_b) = (self.widen(a, DType::F64), self.widen(b, DType::F64));
        let wide = [DType::U64, DType::S64].into_iter().find(|&wide| left == wide || right == wide);
        let wide = wide.expect("no lane holds both types");
        let mut tie = self.test(Compare::Equal, rough_a, rough_b);
        if let Some(float) = [a, b].into_iter().find(|&term| !self.dtype(term).is_integer()) {
            // The largest integers round up to a float that is beyond them all.
            let largest = self.literal(if wide == DType::U64 { -1 } else { i64::MAX }, wide);
            let (beyond, image) = (self.cast(largest, DType::F64), self.widen(float, DType::F64));
            let within = self.test(Compare::Less, image, beyond);
            tie = self.apply(Binary::BitwiseAnd, tie, within);
            let integer = if float == a { rough_b } else { rough_a };
            let below = self.literal(1 << 62, DType::F64);
            let integer = self.select(within, integer, below, DType::F64);
            let rough = if float == a {
                self.test(op, image, integer)
            } else {
                self.test(op, integer, image)
            };
            return Ok(self.break_tie(op, tie, rough, [a, b], wide));
        }
        let rough = self.test(op, rough_a, rough_b);
        Ok(self.break_tie(op, tie, rough, [a, b], wide))
    }

    fn break_tie(
        &mut self,
        op: Compare,
        tie: TermId,
        rough: TermId,
        pair: [TermId; 2],
        wide: DType,
    ) -> TermId {
        let [a, b] = pair.map(|term| self.cast(term, wide));
        let exact = self.test(op, a, b);
        self.select(tie, exact, rough, DType::U8)
    }
}

/// Whether every value of `dtype` is exactly a value of `lane`.
fn holds(lane: DType, dtype: DType) -> bool {
    match (lane.kind(), dtype.kind()) {
        (Kind::Float, Kind::Signed | Kind::Unsigned) | (Kind::Signed, Kind::Unsigned) => {
            dtype.bits() < lane.bits()
        }
        (ours, theirs) => ours == theirs && dtype.bits() <= lane.bits(),
    }
}
