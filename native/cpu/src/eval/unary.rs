//! Primitives of one argument.

use std::f64::consts::{LOG2_E, LOG10_E};

use num_complex::{Complex, Complex64};
use num_traits::{PrimInt, WrappingNeg};
use tenrec_core::DType;
use tenrec_core::expr::Unary::{self, *};

use super::loops::{Call, Primitive, primitive};
use crate::element::Lane;
use crate::math::{self, Float};
use crate::simd::vectorized;

/// A chain has the f32 forms of its functions.
pub fn primitive(op: Unary, lane: DType) -> Primitive {
    match lane {
        DType::F32 => single(op),
        DType::F64 => double(op),
        DType::S32 => integer::<i32>(op),
        DType::U32 => integer::<u32>(op),
        DType::S64 => integer::<i64>(op),
        DType::U64 => integer::<u64>(op),
        DType::C64 => complex::<f32>(op),
        _ => complex::<f64>(op),
    }
}

/// A primitive that is `$near`, except that `$exact` takes the arguments for which `$is_far`.
macro_rules! mended {
    ($T:ty, $near:path, $is_far:expr, $exact:path) => {
        |call| {
            let near: Primitive = primitive!(true, |level, x: $T| $near(level, x));
            // SAFETY: the closure is only ever called as a `Primitive`.
            unsafe { mend::<$T>(call, near, $is_far, $exact) }
        }
    };
}

/// A primitive that gives whole rows to `$function`.
macro_rules! by_rows {
    ($T:ty, $function:path) => {
        |call: &Call| {
            vectorized(
                #[inline(always)]
                |level| {
                    for row in 0..call.extent[0] {
                        // SAFETY: the closure is only ever called as a `Primitive`.
                        unsafe { $function(level, call.out_row::<$T>(row), call.row(1, row)) }
                    }
                },
            )
        }
    };
}

fn single(op: Unary) -> Primitive {
    match op {
        ErfInv => by_rows!(f32, math::rough_erf_inv),
        Erfc => primitive!(true, |level, x: f32| math::single_erfc(level, x)),
        // In f64, so that the powers of the base come out exactly.
        Log2 => primitive!(true, |level, x: f32| (math::log(level, f64::from(x)) * LOG2_E) as f32),
        Log10 => {
            primitive!(true, |level, x: f32| (math::log(level, f64::from(x)) * LOG10_E) as f32)
        }
        _ => float::<f32>(op),
    }
}

fn double(op: Unary) -> Primitive {
    match op {
        Exp => mended!(f64, math::exp, |x| x > math::LARGEST_EXPONENT, f64::exp),
        Sigmoid => primitive!(true, |level, x: f64| math::sigmoid(level, x)),
        Tanh => primitive!(true, |level, x: f64| math::tanh(level, x)),
        Erf => primitive!(true, |level, x: f64| math::erf(level, x)),
        Erfc => primitive!(true, |level, x: f64| math::erfc(level, x)),
        ErfInv => |call| {
            let near = by_rows!(f64, math::near_erf_inv);
            // SAFETY: the closure is only ever called as a `Primitive`.
            unsafe { mend(call, near, math::is_far_probability, math::far_erf_inv) }
        },
        Log2 => primitive!(false, |_, x: f64| x.log2()),
        Log10 => primitive!(false, |_, x: f64| x.log10()),
        _ => float::<f64>(op),
    }
}

/// Runs `near`, then redoes the arguments that are too large for it.
///
/// # Safety
/// As for a [`Primitive`].
unsafe fn mend<T: Float>(
    call: &Call,
    near: Primitive,
    is_far: impl Fn(T) -> bool,
    exact: fn(f64) -> f64,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        near(call);
        for row in 0..call.extent[0] {
            let args = call.row::<T>(1, row);
            if vectorized(
                #[inline(always)]
                |_| args.iter().fold(0, |any, &x| any | -i32::from(is_far(x))) != 0,
            ) {
                let far = call.out_row::<T>(row).iter_mut().zip(args).filter(|&(_, &x)| is_far(x));
                far.for_each(|(out, &x)| *out = T::of(exact(x.into())));
            }
        }
    }
}

fn float<T: Float>(op: Unary) -> Primitive {
    match op {
        Negate => primitive!(true, |_, x: T| -x),
        Abs => primitive!(true, |_, x: T| x.abs()),
        Sign => primitive!(true, |_, x: T| if x.abs() > T::ZERO { T::ONE.copysign(x) } else { x }),
        Floor => primitive!(true, |_, x: T| x.floor()),
        Ceil => primitive!(true, |_, x: T| x.ceil()),
        Round => primitive!(true, |_, x: T| x.round()),
        IsNan => primitive!(true, |_, x: T| i32::from(x.is_nan())),
        IsInfinity => primitive!(false, |_, x: T| i32::from(x.is_infinite())),
        Sqrt => primitive!(true, |_, x: T| x.sqrt()),
        Rsqrt => primitive!(true, |_, x: T| x.sqrt().recip()),
        Cbrt => primitive!(true, |level, x: T| math::cbrt(level, x)),
        Expm1 => primitive!(true, |level, x: T| math::expm1(level, x)),
        Log => primitive!(true, |level, x: T| math::log(level, x)),
        Log1p => primitive!(true, |level, x: T| math::log1p(level, x)),
        Sin => mended!(T, math::sin, math::is_far_angle, f64::sin),
        Cos => mended!(T, math::cos, math::is_far_angle, f64::cos),
        Tan => mended!(T, math::tan, math::is_far_angle, f64::tan),
        Sinh => mended!(T, math::sinh, math::is_far_exponent, f64::sinh),
        Cosh => mended!(T, math::cosh, math::is_far_exponent, f64::cosh),
        Atan => primitive!(true, |level, x: T| math::atan2(level, x, T::ONE)),
        Asin => primitive!(true, |level, x: T| math::asin(level, x)),
        Acos => primitive!(true, |level, x: T| math::acos(level, x)),
        Asinh => primitive!(true, |level, x: T| math::asinh(level, x)),
        Acosh => primitive!(true, |level, x: T| math::acosh(level, x)),
        Atanh => primitive!(true, |level, x: T| math::atanh(level, x)),
        _ => unreachable!("the builder refuses {op:?} of floats"),
    }
}

fn integer<T: Lane + PrimInt + WrappingNeg>(op: Unary) -> Primitive {
    match op {
        Negate => primitive!(false, |_, x: T| x.wrapping_neg()),
        Abs => primitive!(true, |_, x: T| if x < T::ZERO { x.wrapping_neg() } else { x }),
        Sign => primitive!(false, |_, x: T| if x < T::ZERO { !T::ZERO } else { x.min(T::ONE) }),
        BitwiseNot => primitive!(false, |_, x: T| !x),
        PopulationCount => primitive!(true, |_, x: T| T::from(x.count_ones()).unwrap_or(T::ZERO)),
        CountLeadingZeros => {
            primitive!(false, |_, x: T| T::from(x.leading_zeros()).unwrap_or(T::ZERO))
        }
        _ => unreachable!("the builder refuses {op:?} of integers"),
    }
}

fn complex<T: Float>(op: Unary) -> Primitive {
    macro_rules! in_c128 {
        ($function:expr) => {
            primitive!(false, |_, z: Complex<T>| math::narrowed::<T>($function(math::widened(z))))
        };
    }
    match op {
        Negate => primitive!(false, |_, z: Complex<T>| -z),
        Conjugate => primitive!(false, |_, z: Complex<T>| z.conj()),
        Imag => primitive!(false, |_, z: Complex<T>| z.im),
        Abs => primitive!(true, |level, z: Complex<T>| math::magnitude(level, z)),
        IsNan => primitive!(false, |_, z: Complex<T>| i32::from(z.re.is_nan() | z.im.is_nan())),
        IsInfinity => {
            primitive!(false, |_, z: Complex<T>| i32::from(z.re.is_infinite() | z.im.is_infinite()))
        }
        Sqrt => in_c128!(Complex64::sqrt),
        Rsqrt => in_c128!(|z: Complex64| math::divide(Complex64::ONE, z.sqrt())),
        Cbrt => in_c128!(Complex64::cbrt),
        Exp => in_c128!(Complex64::exp),
        Expm1 => in_c128!(math::complex_expm1),
        Sigmoid => in_c128!(|z: Complex64| math::divide(Complex64::ONE, (-z).exp() + 1.0)),
        Log => in_c128!(Complex64::ln),
        Log1p => in_c128!(math::complex_log1p),
        Log2 => in_c128!(Complex64::log2),
        Log10 => in_c128!(Complex64::log10),
        Sin => in_c128!(Complex64::sin),
        Cos => in_c128!(Complex64::cos),
        Tan => in_c128!(math::complex_tan),
        Asin => in_c128!(Complex64::asin),
        Acos => in_c128!(Complex64::acos),
        Atan => in_c128!(Complex64::atan),
        Sinh => in_c128!(Complex64::sinh),
        Cosh => in_c128!(Complex64::cosh),
        Tanh => in_c128!(math::complex_tanh),
        Asinh => in_c128!(Complex64::asinh),
        Acosh => in_c128!(Complex64::acosh),
        Atanh => in_c128!(Complex64::atanh),
        _ => unreachable!("the builder refuses {op:?} of complex numbers"),
    }
}
