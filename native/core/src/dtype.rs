//! Element types.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    Complex,
}

macro_rules! dtypes {
    ($($variant:ident $family:literal $bits:literal $kind:ident $lane:ident,)+) => {
        /// Types narrower than a byte are stored one to a byte, sign-extended if signed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType { $($variant,)+ }

        impl DType {
            pub const ALL: &[DType] = &[$(Self::$variant,)+];

            /// The first half of Nx's `{family, bits}` pair.
            pub const fn family(self) -> &'static str {
                match self { $(Self::$variant => $family,)+ }
            }

            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)+ }
            }

            pub const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)+ }
            }

            /// The type that arithmetic on this one is done in. It holds every value exactly.
            pub const fn lane(self) -> DType {
                match self { $(Self::$variant => Self::$lane,)+ }
            }
        }
    };
}

dtypes! {
    U2 "u" 2 Unsigned S32,
    U4 "u" 4 Unsigned S32,
    U8 "u" 8 Unsigned S32,
    U16 "u" 16 Unsigned S32,
    U32 "u" 32 Unsigned U32,
    U64 "u" 64 Unsigned U64,
    S2 "s" 2 Signed S32,
    S4 "s" 4 Signed S32,
    S8 "s" 8 Signed S32,
    S16 "s" 16 Signed S32,
    S32 "s" 32 Signed S32,
    S64 "s" 64 Signed S64,
    F8E5M2 "f" 8 Float F32,
    F8E4M3 "f8_e4m3fn" 8 Float F32,
    F16 "f" 16 Float F32,
    BF16 "bf" 16 Float F32,
    F32 "f" 32 Float F32,
    F64 "f" 64 Float F64,
    C64 "c" 64 Complex C64,
    C128 "c" 128 Complex C128,
}

impl DType {
    /// Bytes that one element takes in a buffer.
    #[inline]
    pub const fn width(self) -> usize {
        self.bits().div_ceil(8)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Unsigned | Kind::Signed)
    }

    /// Whether it is an integer of 8 or 16 bits.
    pub fn is_narrow_integer(self) -> bool {
        matches!(self, Self::U8 | Self::S8 | Self::U16 | Self::S16)
    }

    pub fn is_complex(self) -> bool {
        self.kind() == Kind::Complex
    }

    /// The type of a complex number's parts; any other type itself.
    pub fn component(self) -> DType {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F8E4M3 => f.write_str(self.family()),
            _ => write!(f, "{}{}", self.family(), self.bits()),
        }
    }
}
