//! Spells the slow functions of f32, by running their formulas on numbers that take notes.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Sub};

use tenrec_core::expr::Unary;

use super::formulas::{Formulas, Id, Node};
use super::instructions::{Instruction, Predicate, Set};
use super::source::Arg;
use crate::math::{self, SIGN, Singles};

const WIDTH: usize = size_of::<f32>();

#[derive(Clone, Copy)]
struct Traced<'a> {
    formulas: &'a RefCell<Formulas>,
    set: Set,
    origin: Origin,
}

/// Operands and constants are loaded anew for each use, which spares registers.
#[derive(Clone, Copy)]
enum Origin {
    Argument(Arg),
    Constant(u32),
    Node(Id),
}

impl Formulas {
    /// That of `exp` must not be positive.
    pub fn function(&mut self, op: Unary, argument: Arg) -> Id {
        let (set, formulas) = (self.set, RefCell::new(std::mem::take(self)));
        let x = Traced { formulas: &formulas, set, origin: Origin::Argument(argument) };
        let result = match op {
            Unary::Erf => math::single_erf(x),
            Unary::Exp => math::near_single_exp(x),
            Unary::Sigmoid => math::single_sigmoid(x),
            Unary::Tanh => math::single_tanh(x),
            _ => unreachable!("no chain has this function"),
        }
        .id();
        *self = formulas.into_inner();
        result
    }
}

impl Traced<'_> {
    fn id(self) -> Id {
        match self.origin {
            Origin::Argument(arg) => self.formulas.borrow_mut().arg(arg, WIDTH),
            Origin::Constant(bits) => self.formulas.borrow_mut().constant(bits.into(), WIDTH),
            Origin::Node(id) => id,
        }
    }

    fn bits(self, bits: u32) -> Self {
        Self { origin: Origin::Constant(bits), ..self }
    }

    fn node(self, node: Node) -> Self {
        Self { origin: Origin::Node(self.formulas.borrow_mut().push(node)), ..self }
    }

    fn compute<const N: usize>(instruction: Instruction, args: [Self; N]) -> Self {
        args[0].node(Node::Compute(instruction, WIDTH, args.map(Self::id)[..].into()))
    }
}

impl Singles for Traced<'_> {
    fn constant(self, x: f32) -> Self {
        self.bits(x.to_bits())
    }

    fn mul_add(self, by: Self, plus: Self) -> Self {
        Self::compute(Instruction::MultiplyAdd, [self, by, plus])
    }

    fn at_most(self, limit: Self) -> Self {
        Self::compute(Instruction::MinFloats, [limit, self])
    }

    fn at_least(self, limit: Self) -> Self {
        Self::compute(Instruction::MaxFloats, [limit, self])
    }

    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        let is_less = Self::compute(Instruction::CompareFloats(Predicate::Less), [self, other]);
        Self::compute(Instruction::Blend, [otherwise, then, is_less])
    }

    fn abs(self) -> Self {
        Self::compute(Instruction::And, [self, self.bits(!SIGN)])
    }

    fn with_sign_of(self, other: Self) -> Self {
        let sign = match (other.origin, self.set) {
            (Origin::Constant(bits), _) => self.bits(bits & SIGN),
            (_, Set::Avx2) => Self::compute(Instruction::And, [other, self.bits(SIGN)]),
            _ => return Self::compute(Instruction::OrMasked, [self, other, self.bits(SIGN)]),
        };
        Self::compute(Instruction::Or, [self, sign])
    }

    fn as_exponent(self) -> Self {
        Self::compute(Instruction::ShiftLeft, [self, self.bits(f32::MANTISSA_DIGITS - 1)])
    }

    fn looks_up_quickly(self) -> bool {
        self.set == Set::Avx512
    }

    fn looked_up(self, table: &'static [f32; 16]) -> Self {
        Self::compute(Instruction::Permute, [self, self.node(Node::Table(table))])
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $instruction:ident),+) => {$(
        impl $trait for Traced<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::compute(Instruction::$instruction, [self, other])
            }
        }
    )+};
}

operators!(Add add AddFloats, Sub sub SubtractFloats, Mul mul MultiplyFloats, Div div DivideFloats);
