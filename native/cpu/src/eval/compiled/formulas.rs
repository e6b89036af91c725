//! Spells operations in instructions. A vector holds elements as memory does, from its start.

use smallvec::SmallVec;
use tenrec_core::DType::{self, *};
use tenrec_core::Kind;
use tenrec_core::expr::{Binary, Compare, Unary};

use super::instructions::{Instruction, Instruction::*, Predicate, Rounding, Set};
use super::source::{Arg, Line};
use crate::eval::operation::Operation;

/// The index of an earlier node.
pub type Id = usize;

pub enum Node {
    Load {
        operand: usize,
        width: usize,
    },
    /// Eight bytes, again and again.
    Constant(u64),
    /// One vector of AVX-512.
    Table(&'static [f32; 16]),
    /// With the width of its elements.
    Compute(Instruction, usize, SmallVec<[Id; 3]>),
    Store {
        operand: usize,
        width: usize,
        value: Id,
    },
    /// Adds to one of the row's sums.
    Accumulate {
        sum: u8,
        width: usize,
        value: Id,
    },
    /// One of those, once the row is done.
    Total(u8),
}

#[derive(Default)]
pub struct Formulas {
    pub set: Set,
    pub nodes: SmallVec<[Node; 16]>,
    /// Each line's result, and its width.
    results: SmallVec<[(Id, usize); 16]>,
    /// Narrow results, and what they were made from in which width: the masks of truths, and the
    /// f32 of a bf16.
    origins: SmallVec<[(Id, Id, usize); 8]>,
}

pub fn has(operation: Operation) -> bool {
    Formulas::default().apply(operation, [Arg::Operand(0); 3]).is_some()
}

fn sign_bit(width: usize) -> u64 {
    1 << (8 * width - 1)
}

impl Formulas {
    pub fn of(set: Set, lines: &[Line]) -> Option<Self> {
        let mut this = Self { set, ..Self::default() };
        for line in lines {
            let (value, width) = this.apply(line.operation, line.args)?;
            this.results.push((value, width));
            let stored = line.stored.map(usize::from);
            this.nodes.extend(stored.map(|operand| Node::Store { operand, width, value }));
            this.nodes.extend(line.summed.map(|sum| Node::Accumulate { sum, width, value }));
        }
        Some(this)
    }

    /// The widest element of any line.
    pub fn widest(&self) -> usize {
        let loaded = self.nodes.iter().filter_map(|node| match *node {
            Node::Load { width, .. } => Some(width),
            _ => None,
        });
        loaded.chain(self.results.iter().map(|&(_, width)| width)).max().unwrap_or(1)
    }

    /// The result, and its width.
    fn apply(&mut self, operation: Operation, args: [Arg; 3]) -> Option<(Id, usize)> {
        match operation {
            Operation::Unary(_, dtype)
            | Operation::Binary(_, dtype)
            | Operation::Compare(_, dtype)
            | Operation::Convert(dtype, _)
                if dtype.is_complex() =>
            {
                None
            }
            Operation::Function(op) => Some((self.function(op, args[0]), 4)),
            Operation::Unary(op, lane) => {
                let (x, width) = (self.arg(args[0], lane.width()), lane.width());
                match op {
                    Unary::IsNan => {
                        let mask = self.is_nan(x, width)?;
                        self.truth(mask, width)
                    }
                    _ if lane.is_integer() => Some((self.of_integer(op, lane, x)?, width)),
                    _ => Some((self.of_float(op, width, x)?, width)),
                }
            }
            Operation::Binary(op, dtype) => {
                let pair = [0, 1].map(|i| self.arg(args[i], dtype.width()));
                let result = match dtype.is_integer() {
                    true => self.of_integers(op, dtype, pair),
                    false => self.of_floats(op, dtype.width(), pair),
                };
                Some((result?, dtype.width()))
            }
            Operation::Compare(op, dtype) => {
                let pair = [0, 1].map(|i| self.arg(args[i], dtype.width()));
                let mask = self.compare(op, dtype, pair)?;
                self.truth(mask, dtype.width())
            }
            Operation::Convert(from, to) => self.convert(args[0], from, to),
            Operation::Widen(from) => self.convert(args[0], from, from.lane()),
            Operation::Rotation => {
                let [x, count] = [0, 2].map(|i| self.arg(args[i], 4));
                let bits = self.constant(32, 4);
                let rest = self.compute(Subtract, 4, [bits, count])?;
                let high = self.compute(ShiftLeft, 4, [x, count])?;
                let low = self.compute(ShiftRight, 4, [x, rest])?;
                let (rotated, mixed) = (self.compute(Or, 4, [high, low])?, self.arg(args[1], 4));
                Some((self.compute(Xor, 4, [rotated, mixed])?, 4))
            }
            Operation::Select { widths, .. } => self.select(args, widths.map(usize::from)),
        }
    }

    fn of_float(&mut self, op: Unary, width: usize, x: Id) -> Option<Id> {
        match op {
            Unary::Negate => self.by_constant(Xor, width, x, sign_bit(width)),
            Unary::Abs => self.by_constant(And, width, x, sign_bit(width) - 1),
            Unary::Floor => self.compute(Round(Rounding::Down), width, [x]),
            Unary::Ceil => self.compute(Round(Rounding::Up), width, [x]),
            Unary::Round => {
                // A whole half would take the number just below it to one.
                let nearly_half =
                    self.signed_as(x, width, [0.5f32.next_down().into(), 0.5f64.next_down()])?;
                let further = self.compute(AddFloats, width, [x, nearly_half])?;
                self.compute(Round(Rounding::ToZero), width, [further])
            }
            Unary::Sign => {
                let (one, zero) = (self.signed_as(x, width, [1.0; 2])?, self.constant(0, width));
                let has_sign =
                    self.compute(CompareFloats(Predicate::LessOrGreater), width, [x, zero])?;
                self.compute(Blend, width, [x, one, has_sign])
            }
            Unary::Sqrt => self.compute(Sqrt, width, [x]),
            Unary::Rsqrt => {
                let (root, one) = (self.compute(Sqrt, width, [x])?, self.float(1.0, width));
                self.compute(DivideFloats, width, [one, root])
            }
            _ => None,
        }
    }

    fn of_integer(&mut self, op: Unary, lane: DType, x: Id) -> Option<Id> {
        let (width, zero) = (lane.width(), self.constant(0, 8));
        match op {
            Unary::Negate => self.compute(Subtract, width, [zero, x]),
            Unary::Abs if lane.kind() == Kind::Unsigned => Some(x),
            Unary::Abs => {
                let negated = self.compute(Subtract, width, [zero, x])?;
                self.of_integers(Binary::Max, lane, [x, negated])
            }
            Unary::BitwiseNot => self.not(x),
            _ => None,
        }
    }

    fn of_floats(&mut self, op: Binary, width: usize, [a, b]: [Id; 2]) -> Option<Id> {
        let instruction = match op {
            Binary::Add => AddFloats,
            Binary::Subtract => SubtractFloats,
            Binary::Multiply => MultiplyFloats,
            Binary::Divide => DivideFloats,
            Binary::Min | Binary::Max => {
                let better = if op == Binary::Min { MinFloats } else { MaxFloats };
                let (better, is_nan) =
                    (self.compute(better, width, [b, a])?, self.is_nan(b, width)?);
                return self.compute(Blend, width, [better, b, is_nan]);
            }
            _ => return None,
        };
        self.compute(instruction, width, [a, b])
    }

    fn of_integers(&mut self, op: Binary, dtype: DType, [a, b]: [Id; 2]) -> Option<Id> {
        let is_signed = dtype.kind() == Kind::Signed;
        let instruction = match op {
            Binary::Add => Add,
            Binary::Subtract => Subtract,
            Binary::Multiply => Multiply,
            Binary::BitwiseAnd => And,
            Binary::BitwiseOr => Or,
            Binary::BitwiseXor => Xor,
            Binary::LeftShift => ShiftLeft,
            Binary::RightShift if is_signed => ShiftRightSigned,
            Binary::RightShift => ShiftRight,
            Binary::Min | Binary::Max if dtype.width() == 8 => {
                let better = if op == Binary::Min { Compare::Less } else { Compare::Greater };
                let is_better = self.compare(better, dtype, [b, a])?;
                return self.compute(Blend, dtype.width(), [a, b, is_better]);
            }
            Binary::Min if is_signed => MinSigned,
            Binary::Min => Min,
            Binary::Max if is_signed => MaxSigned,
            Binary::Max => Max,
            _ => return None,
        };
        self.compute(instruction, dtype.width(), [a, b])
    }

    /// Gives a mask.
    fn compare(&mut self, op: Compare, dtype: DType, [a, b]: [Id; 2]) -> Option<Id> {
        let width = dtype.width();
        let (predicate, opposite) = match op {
            Compare::Equal => (Predicate::Equal, None),
            Compare::Less => (Predicate::Less, None),
            Compare::Greater => (Predicate::Greater, None),
            Compare::NotEqual => (Predicate::NotEqual, Some(Compare::Equal)),
            Compare::LessEqual => (Predicate::LessEqual, Some(Compare::Greater)),
            Compare::GreaterEqual => (Predicate::GreaterEqual, Some(Compare::Less)),
        };
        match (op, opposite) {
            _ if !dtype.is_integer() => self.compute(CompareFloats(predicate), width, [a, b]),
            (_, Some(opposite)) => {
                self.compare(opposite, dtype, [a, b]).and_then(|mask| self.not(mask))
            }
            (Compare::Equal, _) => self.compute(Equal, width, [a, b]),
            (Compare::Less, _) => self.compare(Compare::Greater, dtype, [b, a]),
            _ if dtype.kind() == Kind::Signed => self.compute(GreaterSigned, width, [a, b]),
            _ => {
                let [a, b] = [a, b].map(|x| self.by_constant(Xor, width, x, sign_bit(width)));
                self.compute(GreaterSigned, width, [a?, b?])
            }
        }
    }

    /// A mask as zeros and ones: s32 for a lane, and else u8.
    fn truth(&mut self, mask: Id, width: usize) -> Option<(Id, usize)> {
        let (ones, own_width) =
            (self.by_constant(And, width, mask, 1)?, if width < 4 { 1 } else { 4 });
        let truth = self.narrowed(ones, width, own_width)?;
        self.origins.push((truth, mask, width));
        Some((truth, own_width))
    }

    fn select(&mut self, args: [Arg; 3], [mask_width, width]: [usize; 2]) -> Option<(Id, usize)> {
        let condition = self.arg(args[0], mask_width);
        let (mask, order) = match self.origin(condition, width) {
            Some(is_true) => (is_true, [2, 1]),
            None if mask_width == width => (self.by_constant(Equal, width, condition, 0)?, [1, 2]),
            None => {
                let is_false = self.by_constant(Equal, mask_width, condition, 0)?;
                (self.compute(ExtendSigned(mask_width), width, [is_false])?, [1, 2])
            }
        };
        let [a, b] = order.map(|i| self.arg(args[i], width));
        Some((self.compute(Blend, width, [a, b, mask])?, width))
    }

    fn convert(&mut self, arg: Arg, from: DType, to: DType) -> Option<(Id, usize)> {
        let (x, [before, width]) = (self.arg(arg, from.width()), [from, to].map(DType::width));
        let result = match (from, to) {
            _ if from.is_integer() && to.is_integer() && to.bits() >= 8 => match from.kind() {
                _ if before == width => x,
                _ if before > width => {
                    let low = self.by_constant(And, before, x, (1 << to.bits()) - 1)?;
                    self.narrowed(low, before, width)?
                }
                Kind::Signed => self.compute(ExtendSigned(before), width, [x])?,
                _ => self.compute(Extend(before), width, [x])?,
            },
            (U32, F32) => self.single_of_unsigned(x)?,
            (F32, S32) => self.saturated(x)?,
            (F32, BF16) => self.rounded_to_bf16(x)?,
            (BF16, F32) => self.origin(x, width).or_else(|| {
                let extended = self.compute(Extend(before), width, [x])?;
                self.by_constant(ShiftLeft, width, extended, 16)
            })?,
            _ => self.compute(Convert(from, to), width, [x])?,
        };
        Some((result, width))
    }

    /// Each half of the bits converts exactly, so only their sum rounds.
    fn single_of_unsigned(&mut self, x: Id) -> Option<Id> {
        let halves =
            [self.by_constant(ShiftRight, 4, x, 16)?, self.by_constant(And, 4, x, 0xFFFF)?];
        let [high, low] = halves.map(|half| self.compute(Convert(S32, F32), 4, [half]));
        let high = self.by_constant(MultiplyFloats, 4, high?, 65536f32.to_bits().into())?;
        self.compute(AddFloats, 4, [high, low?])
    }

    fn saturated(&mut self, x: Id) -> Option<Id> {
        let (whole, beyond) =
            (self.compute(Convert(F32, S32), 4, [x])?, self.float(31f64.exp2(), 4));
        let is_beyond = self.compute(CompareFloats(Predicate::GreaterEqual), 4, [x, beyond])?;
        let whole = self.compute(Xor, 4, [whole, is_beyond])?;
        let is_number = self.compute(CompareFloats(Predicate::Equal), 4, [x, x])?;
        self.compute(And, 4, [whole, is_number])
    }

    /// As [`tenrec_core::narrow::to_bf16`].
    fn rounded_to_bf16(&mut self, x: Id) -> Option<Id> {
        let upper = self.by_constant(ShiftRight, 4, x, 16)?;
        let is_odd = self.by_constant(And, 4, upper, 1)?;
        let raised = self.compute(Add, 4, [x, is_odd])?;
        let raised = self.by_constant(Add, 4, raised, 0x7FFF)?;
        let (is_nan, quiet) = (self.is_nan(x, 4)?, self.by_constant(Or, 4, x, 0x0040_0000)?);
        let rounded = self.compute(Blend, 4, [raised, quiet, is_nan])?;
        let single = self.by_constant(And, 4, rounded, 0xFFFF_0000)?;
        let upper = self.by_constant(ShiftRight, 4, rounded, 16)?;
        let narrow = self.narrowed(upper, 4, 2)?;
        self.origins.push((narrow, single, 4));
        Some(narrow)
    }

    /// Of elements that fit the narrower width.
    fn narrowed(&mut self, mut x: Id, mut from: usize, to: usize) -> Option<Id> {
        while from > to {
            (x, from) = (self.compute(Narrow, from, [x])?, from / 2);
        }
        Some(x)
    }

    /// One of the `sizes`, for f32 and for f64, with the sign of `x`.
    fn signed_as(&mut self, x: Id, width: usize, sizes: [f64; 2]) -> Option<Id> {
        let sign = self.by_constant(And, width, x, sign_bit(width))?;
        let size = self.float(sizes[width / 8], width);
        self.compute(Or, width, [sign, size])
    }

    fn is_nan(&mut self, x: Id, width: usize) -> Option<Id> {
        self.compute(CompareFloats(Predicate::Unordered), width, [x, x])
    }

    fn not(&mut self, x: Id) -> Option<Id> {
        self.by_constant(Xor, 8, x, u64::MAX)
    }

    fn origin(&self, value: Id, width: usize) -> Option<Id> {
        let known = self.origins.iter().find(|origin| (origin.0, origin.2) == (value, width));
        known.map(|origin| origin.1)
    }

    /// An operand is loaded anew for each line, which spares registers.
    pub fn arg(&mut self, arg: Arg, width: usize) -> Id {
        match arg {
            Arg::Operand(operand) => self.push(Node::Load { operand: operand.into(), width }),
            Arg::Sum(sum) => self.push(Node::Total(sum)),
            Arg::Line(line) => self.results[usize::from(line)].0,
        }
    }

    fn float(&mut self, x: f64, width: usize) -> Id {
        self.constant(if width == 4 { (x as f32).to_bits().into() } else { x.to_bits() }, width)
    }

    pub fn constant(&mut self, bits: u64, width: usize) -> Id {
        let repeated = (0..8).step_by(width).fold(0, |all, byte| all | bits << (8 * byte));
        self.push(Node::Constant(repeated))
    }

    fn by_constant(
        &mut self,
        instruction: Instruction,
        width: usize,
        x: Id,
        bits: u64,
    ) -> Option<Id> {
        let constant = self.constant(bits, width);
        self.compute(instruction, width, [x, constant])
    }

    fn compute<const N: usize>(
        &mut self,
        instruction: Instruction,
        width: usize,
        args: [Id; N],
    ) -> Option<Id> {
        instruction
            .opcode(width)
            .map(|_| self.push(Node::Compute(instruction, width, args[..].into())))
    }

    pub fn push(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }
}

impl Node {
    /// Whether it has an effect in place of a result.
    pub fn is_effect(&self) -> bool {
        matches!(self, Self::Store { .. } | Self::Accumulate { .. })
    }

    pub fn args(&self) -> &[Id] {
        match self {
            Self::Load { .. } | Self::Constant(_) | Self::Table(_) | Self::Total(_) => &[],
            Self::Compute(.., args) => args,
            Self::Store { value, .. } | Self::Accumulate { value, .. } => {
                std::slice::from_ref(value)
            }
        }
    }
}
