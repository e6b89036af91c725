//! Signed integers that order as the elements they stand for.

use num_traits::PrimInt;

pub trait Key: PrimInt + Into<i64> + Send + Sync + 'static {
    fn wrapping_from(value: i64) -> Self;
}

pub trait Keyed: Copy + Sync {
    type Key: Key;
    /// The keys that stand for more than one pattern of bits.
    const SHARED_KEYS: Option<[Self::Key; 2]> = None;
    fn key(self) -> Self::Key;
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! keys {
    ($signed:ty, $unsigned:ty, $float:ty) => {
        impl Key for $signed {
            #[inline(always)]
            fn wrapping_from(value: i64) -> Self {
                value as Self
            }
        }

        keys!($signed => $signed, |value| value, |key| key);
        keys!($unsigned => $signed, |value| value.cast_signed() ^ <$signed>::MIN, |key| (key ^ <$signed>::MIN).cast_unsigned());
        keys!(
            $float => $signed,
            |value| {
                let magnitude = value.abs().to_bits().cast_signed();
                let signed = if value < 0.0 { -magnitude } else { magnitude };
                if value.is_nan() { <$signed>::MAX } else { signed }
            },
            |key| Self::from_bits((key.wrapping_abs() | key & <$signed>::MIN).cast_unsigned()),
            [0, <$signed>::MAX]
        );
    };
    ($type:ty => $key:ty, |$value:ident| $encode:expr, |$encoded:ident| $decode:expr $(, $shared:expr)?) => {
        impl Keyed for $type {
            type Key = $key;
            $(const SHARED_KEYS: Option<[$key; 2]> = Some($shared);)?

            #[inline(always)]
            fn key(self) -> $key {
                let $value = self;
                $encode
            }

            #[inline(always)]
            fn from_key($encoded: $key) -> Self {
                $decode
            }
        }
    };
}

keys!(i32, u32, f32);
keys!(i64, u64, f64);
