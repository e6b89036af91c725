//! The instructions that formulas are made of, and their opcodes.

use tenrec_core::DType::{self, *};

/// Which vectors a loop has.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Set {
    #[default]
    Avx2,
    Avx512,
}

impl Set {
    pub fn vector_bytes(self) -> usize {
        [32, 64][self as usize]
    }

    /// A bit for each.
    pub fn registers(self) -> u32 {
        [u16::MAX.into(), u32::MAX][self as usize]
    }
}

/// Each works on elements of a width that is given beside it.
#[derive(Clone, Copy)]
pub enum Instruction {
    AddFloats,
    SubtractFloats,
    MultiplyFloats,
    DivideFloats,
    /// The product of two operands plus the third, rounded once.
    MultiplyAdd,
    /// These two give their second operand on a tie or a NaN.
    MinFloats,
    MaxFloats,
    Sqrt,
    Round(Rounding),
    /// Comparisons give masks, whose elements have all bits set or none.
    CompareFloats(Predicate),
    Equal,
    GreaterSigned,
    /// The second operand where the third is set, and else the first.
    Blend,
    Add,
    Subtract,
    Multiply,
    Min,
    MinSigned,
    Max,
    MaxSigned,
    And,
    Or,
    Xor,
    /// Only with AVX-512: the first operand, or the bits that the other two share.
    OrMasked,
    /// Only with AVX-512: the elements of the second operand that the first numbers.
    Permute,
    /// A count of all the bits or more shifts them all out.
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    /// From the first elements of this width.
    Extend(usize),
    ExtendSigned(usize),
    /// Halves the width of elements, which must fit.
    Narrow,
    /// Each run of so many bytes changes places with its neighbour. Of 32, only the second moves.
    Swap(usize),
    /// Floats become integers by truncation, and the lowest one if they do not fit.
    Convert(DType, DType),
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Down = 0x09,
    Up = 0x0A,
    ToZero = 0x0B,
}

/// Only [`Predicate::NotEqual`] and [`Predicate::Unordered`] hold for a NaN.
#[derive(Clone, Copy)]
pub enum Predicate {
    Equal = 0x00,
    Unordered = 0x03,
    NotEqual = 0x04,
    LessOrGreater = 0x0C,
    Less = 0x11,
    LessEqual = 0x12,
    GreaterEqual = 0x1D,
    Greater = 0x1E,
}

/// The fields of an instruction with a VEX or EVEX prefix, as the processors' manuals list them.
#[derive(Clone, Copy)]
pub struct Opcode {
    /// None, 66 or F3, as 0 to 2.
    pub prefix: u8,
    /// 0F, 0F38 or 0F3A, as 1 to 3.
    pub map: u8,
    pub byte: u8,
    /// With EVEX, most instructions need it for elements of eight bytes. With VEX, those ignore it.
    pub w: bool,
    pub immediate: Option<u8>,
    /// Whether the result is where others have their last operand.
    pub is_reversed: bool,
}

/// vpternlogd
pub const TERNARY_LOGIC: Opcode = Opcode::new(1, 3, 0x25);

impl Opcode {
    pub const fn new(prefix: u8, map: u8, byte: u8) -> Self {
        Self { prefix, map, byte, w: false, immediate: None, is_reversed: false }
    }

    pub const fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    pub const fn with_w(self, w: bool) -> Self {
        Self { w, ..self }
    }

    pub const fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }
}

impl Instruction {
    /// `None` if AVX2 lacks it for this width. The assembler spells those that AVX-512 does otherwise.
    pub fn opcode(self, width: usize) -> Option<Opcode> {
        let is_long = width == 8;
        let float = |byte| Opcode::new(is_long.into(), 1, byte).with_w(is_long);
        let [in_0f, in_0f38, in_0f3a] =
            [1, 2, 3].map(|map| move |byte| Opcode::new(1, map, byte).with_w(is_long));
        let by_width = |bytes: [u8; 4]| in_0f(bytes[width.ilog2() as usize]);
        // Counted from vpmovzxbw or vpmovsxbw: bw, bd, bq, wd, wq and dq.
        let extension = |from: usize| {
            [[0, 1, 2], [0, 3, 4], [0, 0, 5]][from.ilog2() as usize][width.ilog2() as usize - 1]
        };
        Some(match (self, width) {
            (_, 9..) => return None,
            (Self::AddFloats, _) => float(0x58),
            (Self::SubtractFloats, _) => float(0x5C),
            (Self::MultiplyFloats, _) => float(0x59),
            (Self::DivideFloats, _) => float(0x5E),
            (Self::MultiplyAdd, _) => in_0f38(0xB8), // vfmadd231
            (Self::MinFloats, _) => float(0x5D),
            (Self::MaxFloats, _) => float(0x5F),
            (Self::Sqrt, _) => float(0x51),
            (Self::Round(how), _) => in_0f3a(0x08 + u8::from(is_long)).with(how as u8),
            (Self::CompareFloats(predicate), _) => float(0xC2).with(predicate as u8),
            (Self::Equal, 8) => in_0f38(0x29),
            (Self::Equal, _) => by_width([0x74, 0x75, 0x76, 0]),
            (Self::GreaterSigned, 8) => in_0f38(0x37),
            (Self::GreaterSigned, _) => by_width([0x64, 0x65, 0x66, 0]),
            (Self::Blend, _) => Opcode::new(1, 3, 0x4C),
            (Self::Add, _) => by_width([0xFC, 0xFD, 0xFE, 0xD4]),
            (Self::Subtract, _) => by_width([0xF8, 0xF9, 0xFA, 0xFB]),
            (Self::Multiply, 2) => in_0f(0xD5),
            (Self::Multiply, 4) => in_0f38(0x40),
            (Self::Min, 1) => in_0f(0xDA),
            (Self::Min, 2) => in_0f38(0x3A),
            (Self::Min, 4) => in_0f38(0x3B),
            (Self::MinSigned, 1) => in_0f38(0x38),
            (Self::MinSigned, 2) => in_0f(0xEA),
            (Self::MinSigned, 4) => in_0f38(0x39),
            (Self::Max, 1) => in_0f(0xDE),
            (Self::Max, 2) => in_0f38(0x3E),
            (Self::Max, 4) => in_0f38(0x3F),
            (Self::MaxSigned, 1) => in_0f38(0x3C),
            (Self::MaxSigned, 2) => in_0f(0xEE),
            (Self::MaxSigned, 4) => in_0f38(0x3D),
            (Self::And, _) => in_0f(0xDB),
            (Self::Or, _) => in_0f(0xEB),
            (Self::Xor, _) => in_0f(0xEF),
            (Self::OrMasked, _) => TERNARY_LOGIC,
            (Self::Permute, 4) => in_0f38(0x16),
            (Self::ShiftLeft, 4..) => in_0f38(0x47),
            (Self::ShiftRight, 4..) => in_0f38(0x45),
            (Self::ShiftRightSigned, 4) => in_0f38(0x46),
            (Self::Extend(from), _) if from < width => Opcode::new(1, 2, 0x30 + extension(from)),
            (Self::ExtendSigned(from), _) if from < width => {
                Opcode::new(1, 2, 0x20 + extension(from))
            }
            (Self::Swap(4), _) => Opcode::new(1, 3, 0x04).with(0xB1), // vpermilps
            (Self::Swap(8), _) => Opcode::new(1, 3, 0x04).with(0x4E),
            (Self::Swap(16), _) => Opcode::new(1, 3, 0x01).with_w(true).with(0x4E), // vpermpd
            (Self::Swap(32), _) => Opcode::new(1, 3, 0x1B).with(1).reversed(),      // vextractf32x8
            (Self::Narrow, 2) => in_0f(0x67),
            (Self::Narrow, 4) => in_0f38(0x2B),
            (Self::Narrow, 8) => Opcode::new(0, 1, 0xC6).with(0x88), // vshufps
            (Self::Convert(S32, F32), _) => Opcode::new(0, 1, 0x5B),
            (Self::Convert(F32, S32), _) => Opcode::new(2, 1, 0x5B),
            (Self::Convert(S32, F64), _) => Opcode::new(2, 1, 0xE6),
            (Self::Convert(F32, F64), _) => Opcode::new(0, 1, 0x5A),
            (Self::Convert(F64, F32), _) => in_0f(0x5A).with_w(true),
            (Self::Convert(F16, F32), _) => in_0f38(0x13),
            (Self::Convert(F32, F16), _) => in_0f3a(0x1D).with(0).reversed(),
            _ => return None,
        })
    }
}
