//! Primitives of one argument.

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

fn single(op: Unary) -> Primitive {
    const SIN: Primitive = primitive!(true, |level, x: f32| math::sin(level, x));
    const COS: Primitive = primitive!(true, |level, x: f32| math::cos(level, x));
    match op {
        ErfInv => primitive!(true, |level, x: f32| math::rough_erf_inv(level, x.into()) as f32),
        // SAFETY: each closure is only ever called as a `Primitive`.
        Sin => |call| unsafe { mended(call, SIN, is_far_angle, f64::sin) },
        // SAFETY: as above.
        Cos => |call| unsafe { mended(call, COS, is_far_angle, f64::cos) },
        _ => float::<f32>(op),
    }
}

fn double(op: Unary) -> Primitive {
    const EXP: Primitive = primitive!(true, |level, x: f64| math::exp(level, x));
    match op {
        // SAFETY: the closure is only ever called as a `Primitive`.
        Exp => |call| unsafe { mended(call, EXP, |x: f64| x > math::LARGEST_EXPONENT, f64::exp) },
        Sigmoid => primitive!(true, |level, x: f64| math::sigmoid(level, x)),
        Tanh => primitive!(true, |level, x: f64| math::tanh(level, x)),
        Erf => primitive!(false, |_, x: f64| libm::erf(x)),
        _ => float::<f64>(op),
    }
}

#[inline(always)]
fn is_far_angle(x: f32) -> bool {
    x.abs() > math::LARGEST_ANGLE
}

/// Runs `near`, then redoes the arguments that are too large for it.
///
/// # Safety
/// As for a [`Primitive`].
unsafe fn mended<T: Float>(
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
    macro_rules! in_f64 {
        ($function:path) => {
            primitive!(false, |_, x: T| T::of($function(x.into())))
        };
    }
    match op {
        Negate => primitive!(true, |_, x: T| -x),
        Abs => primitive!(true, |_, x: T| x.abs()),
        Sign => primitive!(true, |_, x: T| if x.abs() > T::ZERO { T::ONE.copysign(x) } else { x }),
        Floor => primitive!(true, |_, x: T| x.floor()),
        Ceil => primitive!(true, |_, x: T| x.ceil()),
        Round => primitive!(true, |_, x: T| x.round()),
        IsNan => primitive!(false, |_, x: T| i32::from(x.is_nan())),
        IsInfinity => primitive!(false, |_, x: T| i32::from(x.is_infinite())),
        Sqrt => primitive!(true, |_, x: T| x.sqrt()),
        Rsqrt => primitive!(true, |_, x: T| x.sqrt().recip()),
        Expm1 => primitive!(true, |level, x: T| math::expm1(level, x)),
        Log => primitive!(true, |level, x: T| math::log(level, x)),
        Log1p => primitive!(true, |level, x: T| math::log1p(level, x)),
        Log2 => in_f64!(f64::log2),
        Log10 => in_f64!(f64::log10),
        Cbrt => in_f64!(f64::cbrt),
        Sin => in_f64!(f64::sin),
        Cos => in_f64!(f64::cos),
        Tan => in_f64!(f64::tan),
        Asin => in_f64!(f64::asin),
        Acos => in_f64!(f64::acos),
        Atan => in_f64!(f64::atan),
        Sinh => in_f64!(f64::sinh),
        Cosh => in_f64!(f64::cosh),
        Asinh => in_f64!(libm::asinh),
        Acosh => in_f64!(math::acosh),
        Atanh => in_f64!(libm::atanh),
        Erfc => in_f64!(libm::erfc),
        ErfInv => in_f64!(math::erf_inv),
        _ => unreachable!("the builder refuses {op:?} of floats"),
    }
}

fn integer<T: Lane + PrimInt + WrappingNeg>(op: Unary) -> Primitive {
    match op {
        Negate => primitive!(false, |_, x: T| x.wrapping_neg()),
        Abs => primitive!(true, |_, x: T| if x < T::ZERO { x.wrapping_neg() } else { x }),
        Sign => primitive!(false, |_, x: T| if x < T::ZERO { !T::ZERO } else { x.min(T::ONE) }),
        BitwiseNot => primitive!(false, |_, x: T| !x),
        PopulationCount => primitive!(false, |_, x: T| T::from(x.count_ones()).unwrap_or(T::ZERO)),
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
        Abs => primitive!(false, |_, z: Complex<T>| z.re.hypot(z.im)),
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
