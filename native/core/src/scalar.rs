//! Single numbers on their way into or out of an array.

use crate::narrow::{f64_to_odd_f32, to_bf16, to_e4m3, to_e5m2, to_f16};
use crate::{DType, Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Scalar {
    pub fn real(self) -> f64 {
        match self {
            Self::Integer(n) => n as f64,
            Self::Real(x) | Self::Complex(x, _) => x,
        }
    }

    /// The stored form of the number, in the first `dtype.width()` bytes, by the rules of a cast.
    pub fn encode(self, dtype: DType) -> [u8; 16] {
        let (re, im) = (self.real(), if let Self::Complex(_, im) = self { im } else { 0.0 });
        let single = |x: f64| u128::from((x as f32).to_bits());
        let bits = match dtype {
            DType::F8E5M2 => to_e5m2(f64_to_odd_f32(re)).into(),
            DType::F8E4M3 => to_e4m3(f64_to_odd_f32(re)).into(),
            DType::F16 => to_f16(f64_to_odd_f32(re)).into(),
            DType::BF16 => to_bf16(f64_to_odd_f32(re)).into(),
            DType::F32 | DType::C64 => single(re) | single(im) << 32,
            DType::F64 | DType::C128 => u128::from(re.to_bits()) | u128::from(im.to_bits()) << 64,
            _ => self.integer(dtype) as u128,
        };
        const { assert!(cfg!(target_endian = "little")) };
        bits.to_le_bytes()
    }

    fn integer(self, dtype: DType) -> i128 {
        let count = 1i128 << dtype.bits();
        let lowest = if dtype.kind() == Kind::Signed { -count / 2 } else { 0 };
        match self {
            Self::Integer(n) => n.wrapping_sub(lowest).rem_euclid(count) + lowest,
            _ => (self.real() as i128).clamp(lowest, lowest + count - 1),
        }
    }

    /// Reads an integer, f32 or f64; `None` for other types.
    pub fn decode(bytes: &[u8], dtype: DType) -> Option<Self> {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        let (bits, spare) = (i128::from_le_bytes(padded), 128 - 8 * dtype.width());
        match (dtype, dtype.kind()) {
            (_, Kind::Unsigned) => Some(Self::Integer(bits)),
            (_, Kind::Signed) => Some(Self::Integer(bits << spare >> spare)),
            (DType::F32, _) => Some(Self::Real(f32::from_bits(bits as u32).into())),
            (DType::F64, _) => Some(Self::Real(f64::from_bits(bits as u64))),
            _ => None,
        }
    }
}
