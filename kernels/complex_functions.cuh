// Division and the transcendental functions of complex numbers, on their principal branches. Both
// lanes compute them in c128.

namespace wide {

#define FUNCTION __device__ inline c128
constexpr f64 LN_2 = 0.6931471805599453, LN_10 = 2.302585092994046;

INLINE c128 operator+(c128 a, c128 b) { return op::add(a, b); }
INLINE c128 operator-(c128 a, c128 b) { return op::subtract(a, b); }
INLINE c128 operator*(c128 a, c128 b) { return op::multiply(a, b); }
INLINE c128 operator/(c128 z, f64 x) { return {z.re / x, z.im / x}; }
INLINE c128 real(f64 x) { return {x, 0}; }
INLINE c128 turned(c128 z) { return c128{0, 1} * z; }
INLINE c128 turned_back(c128 z) { return c128{-0.0, -1} * z; }
INLINE c128 polar(f64 radius, f64 angle) { return {radius * ::cos(angle), radius * ::sin(angle)}; }
INLINE f64 phase(c128 z) { return ::atan2(z.im, z.re); }
INLINE bool is_finite(f64 x) { return ::fabs(x) < infinity<f64>(); }

// Smith's method, which never squares the divisor.
FUNCTION divide(c128 a, c128 b) {
  if (b.im == 0) return a / b.re;
  if (::fabs(b.re) >= ::fabs(b.im)) {
    f64 ratio = b.im / b.re;
    return c128{a.re + a.im * ratio, a.im - a.re * ratio} / (b.re + b.im * ratio);
  }
  f64 ratio = b.re / b.im;
  return c128{a.re * ratio + a.im, a.im * ratio - a.re} / (b.re * ratio + b.im);
}

FUNCTION sqrt(c128 z) {
  if (z.im == 0) return z.re < 0 ? c128{0, ::copysign(::sqrt(-z.re), z.im)} : c128{::sqrt(::fabs(z.re)), z.im};
  if (z.re != 0) return polar(::sqrt(op::abs(z)), phase(z) / 2);
  f64 part = ::sqrt(::fabs(z.im) / 2);
  return {part, ::copysign(part, z.im)};
}

FUNCTION exp(c128 z) {
  if (z.im == 0) return {::exp(z.re), z.im};
  if (op::is_infinity(z.re) && !is_finite(z.im)) return z.re < 0 ? real(0) : c128{z.re, z.im - z.im};
  return polar(::exp(z.re), z.im);
}

FUNCTION log(c128 z) { return {::log(op::abs(z)), phase(z)}; }

FUNCTION expm1(c128 z) {
  if (::fabs(z.re) + ::fabs(z.im) >= 1) return exp(z) - real(1);
  f64 half_sine = ::sin(z.im / 2);
  return {::expm1(z.re) * ::cos(z.im) - 2 * half_sine * half_sine, ::exp(z.re) * ::sin(z.im)};
}

FUNCTION log1p(c128 z) {
  if (::fabs(z.re) + ::fabs(z.im) >= 0.5) return log({z.re + 1, z.im});
  return {::log1p(2 * z.re + (z.re * z.re + z.im * z.im)) / 2, ::atan2(z.im, z.re + 1)};
}

FUNCTION tanh(c128 z) {
  f64 across = ::tanh(z.re), up = ::tan(z.im);
  return divide({across, up}, {1, across * up});
}

FUNCTION tan(c128 z) {
  c128 result = tanh({-z.im, z.re});
  return {result.im, -result.re};
}

FUNCTION cbrt(c128 z) { return polar(::cbrt(op::abs(z)), phase(z) / 3); }
FUNCTION rsqrt(c128 z) { return divide(real(1), sqrt(z)); }
FUNCTION sigmoid(c128 z) { return divide(real(1), exp(op::negate(z)) + real(1)); }
FUNCTION log2(c128 z) { return log(z) / LN_2; }
FUNCTION log10(c128 z) { return log(z) / LN_10; }
FUNCTION sin(c128 z) { return {::sin(z.re) * ::cosh(z.im), ::cos(z.re) * ::sinh(z.im)}; }
FUNCTION cos(c128 z) { return {::cos(z.re) * ::cosh(z.im), -::sin(z.re) * ::sinh(z.im)}; }
FUNCTION sinh(c128 z) { return {::sinh(z.re) * ::cos(z.im), ::cosh(z.re) * ::sin(z.im)}; }
FUNCTION cosh(c128 z) { return {::cosh(z.re) * ::cos(z.im), ::sinh(z.re) * ::sin(z.im)}; }
FUNCTION asin(c128 z) { return turned_back(log(sqrt(real(1) - z * z) + turned(z))); }
FUNCTION acos(c128 z) { return turned_back(log(turned(sqrt(real(1) - z * z)) + z)); }
FUNCTION asinh(c128 z) { return log(z + sqrt(real(1) + z * z)); }
FUNCTION acosh(c128 z) { return log(sqrt((z + real(1)) / 2) + sqrt((z - real(1)) / 2)) / 0.5; }
FUNCTION atanh(c128 z) { return (log(real(1) + z) - log(real(1) - z)) / 2; }

FUNCTION atan(c128 z) {
  c128 result = atanh(turned(z));
  return {result.im, 0 - result.re};
}

FUNCTION atan2(c128 y, c128 x) {
  if (y.im == 0 && x.im == 0) return real(::atan2(y.re, x.re));
  c128 turn = divide(x + turned(y), sqrt(x * x + y * y));
  // On the logarithm's cut, rounding would choose between pi and -pi.
  if (::fabs(turn.im) < -turn.re * 0x1p-49) turn.im = ::copysign(0.0, y.re);
  return turned_back(log(turn));
}

FUNCTION pow(c128 base, c128 exponent) {
  if (exponent.im == 0 && exponent.re == ::floor(exponent.re) && ::fabs(exponent.re) <= 64) {
    c128 power = real(1);
    bool first = true;
    for (int rest = int(::fabs(exponent.re)); rest != 0; rest /= 2, base = base * base) {
      if (rest & 1) power = first ? base : power * base, first = false;
    }
    return exponent.re < 0 ? divide(real(1), power) : power;
  }
  return base.re == 0 && base.im == 0 && exponent.re > 0 ? real(0) : exp(exponent * log(base));
}

}  // namespace wide

namespace op {

#define WIDENED(name) COMPLEX name(Complex<T> z) { return Plain<Complex<T>>::cast(wide::name(C128::cast(z))); }
#define WIDENED_2(name) \
  COMPLEX name(Complex<T> a, Complex<T> b) { return Plain<Complex<T>>::cast(wide::name(C128::cast(a), C128::cast(b))); }

WIDENED(sqrt) WIDENED(rsqrt) WIDENED(cbrt) WIDENED(exp) WIDENED(expm1) WIDENED(sigmoid)
WIDENED(log) WIDENED(log1p) WIDENED(log2) WIDENED(log10)
WIDENED(sin) WIDENED(cos) WIDENED(tan) WIDENED(asin) WIDENED(acos) WIDENED(atan)
WIDENED(sinh) WIDENED(cosh) WIDENED(tanh) WIDENED(asinh) WIDENED(acosh) WIDENED(atanh)
WIDENED_2(divide) WIDENED_2(pow) WIDENED_2(atan2)

}  // namespace op
