//! The Rust types behind element types, and dispatch from one to the other.

use num_complex::{Complex32, Complex64};

/// Evaluates `$body` with `$T` standing for an unsigned integer of `$width` bytes.
macro_rules! by_width {
    ($width:expr, $T:ident => $body:expr) => {
        $crate::element::by_type!($width, $T => $body, { 1 => u8, 2 => u16, 4 => u32, 8 => u64, 16 => [u64; 2] })
    };
}

/// Evaluates `$body` with `$T` standing for a lane type that has an order.
macro_rules! by_real_lane {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use tenrec_core::DType::*;
        $crate::element::by_type!($dtype, $T => $body, { S32 => i32, U32 => u32, S64 => i64, U64 => u64, F32 => f32, F64 => f64 })
    }};
}

/// Evaluates `$body` with `$T` standing for an integer of 8 or 16 bits.
macro_rules! by_narrow {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use tenrec_core::DType::*;
        $crate::element::by_type!($dtype, $T => $body, { U8 => u8, S8 => i8, U16 => u16, S16 => i16 })
    }};
}

/// Evaluates `$body` with `$T` standing for a lane type that has an order, or a narrow integer.
macro_rules! by_ordered {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype.is_narrow_integer() {
            $crate::element::by_narrow!($dtype, $T => $body)
        } else {
            $crate::element::by_real_lane!($dtype, $T => $body)
        }
    };
}

/// Evaluates `$body` with `$T` standing for f32 or f64.
macro_rules! by_float {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use tenrec_core::DType::*;
        $crate::element::by_type!($dtype, $T => $body, { F32 => f32, F64 => f64 })
    }};
}

/// Evaluates `$body` with `$T` standing for any lane type.
macro_rules! by_lane {
    ($dtype:expr, $T:ident => $body:expr) => {{
        use tenrec_core::DType::*;
        $crate::element::by_type!($dtype, $T => $body, {
            S32 => i32, U32 => u32, S64 => i64, U64 => u64, F32 => f32, F64 => f64,
            C64 => num_complex::Complex32, C128 => num_complex::Complex64
        })
    }};
}

/// Evaluates `$body` with `$T` standing for the type listed for `$key`.
macro_rules! by_type {
    ($key:expr, $T:ident => $body:expr, { $($case:pat => $type:ty),+ $(,)? }) => {
        match $key {
            $($case => {
                type $T = $type;
                $body
            })+
            other => unreachable!("the builder gives this kernel no {other:?}"),
        }
    };
}

pub(crate) use {by_float, by_lane, by_narrow, by_ordered, by_real_lane, by_type, by_width};

/// A type that arithmetic is done in. Integers wrap.
pub trait Lane: bytemuck::Pod + PartialEq + Send + Sync + std::fmt::Debug {
    const ZERO: Self;
    const ONE: Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// A lane with an order.
pub trait Real: Lane + PartialOrd {
    #[inline(always)]
    #[expect(clippy::eq_op, reason = "only NaN differs from itself")]
    fn is_nan(self) -> bool {
        self != self
    }

    /// NaN if either is; `self` on a tie.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        let larger = if other > self { other } else { self };
        if other.is_nan() { other } else { larger }
    }

    /// NaN if either is; `self` on a tie.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        let smaller = if other < self { other } else { self };
        if other.is_nan() { other } else { smaller }
    }
}

macro_rules! lanes {
    ($($type:ty),+: $zero:expr, $one:expr, $plus:ident, $minus:ident, $times:ident) => {$(
        impl Lane for $type {
            const ZERO: Self = $zero;
            const ONE: Self = $one;
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.$plus(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.$minus(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.$times(other) }
        }
    )+};
}

use std::ops::{Add, Mul, Sub};
lanes!(u8, i8, u16, i16, i32, u32, i64, u64: 0, 1, wrapping_add, wrapping_sub, wrapping_mul);
lanes!(f32, f64: 0.0, 1.0, add, sub, mul);
lanes!(Complex32, Complex64: Self::new(0.0, 0.0), Self::new(1.0, 0.0), add, sub, mul);

impl Real for i8 {}
impl Real for u8 {}
impl Real for i16 {}
impl Real for u16 {}
impl Real for i32 {}
impl Real for u32 {}
impl Real for i64 {}
impl Real for u64 {}
impl Real for f32 {}
impl Real for f64 {}
