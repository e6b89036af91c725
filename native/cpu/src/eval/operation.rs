//! What a step does to each element.

use tenrec_core::DType;
use tenrec_core::expr::{Binary, Compare, Unary};

use super::loops::Primitive;
use super::{binary, cast, select, unary};

/// A type is that of the operands: a lane, or for arithmetic and comparisons also an integer of 8
/// or 16 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Unary(Unary, DType),
    /// That of a chain, which only compiled loops have as an operation.
    Function(Unary),
    Binary(Binary, DType),
    Compare(Compare, DType),
    /// From a lane to a type as it is stored.
    Convert(DType, DType),
    /// From a stored type to its lane.
    Widen(DType),
    /// See [`binary::rotate_and_mix`].
    Rotation,
    /// With the widths of its mask and of its elements.
    Select {
        widths: [u8; 2],
        streamed: bool,
    },
}

impl Operation {
    pub fn primitive(self) -> Primitive {
        match self {
            Self::Unary(op, lane) => unary::primitive(op, lane),
            Self::Function(_) => unreachable!("a chain runs it"),
            Self::Binary(op, dtype) => binary::primitive(op, dtype),
            Self::Compare(op, dtype) => binary::comparison(op, dtype),
            Self::Convert(lane, to) => cast::convert(lane, to),
            Self::Widen(from) => cast::widen(from),
            Self::Rotation => binary::rotate_and_mix,
            Self::Select { widths: [mask, width], streamed } => {
                select::primitive(mask.into(), width.into(), streamed)
            }
        }
    }
}
