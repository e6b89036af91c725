// Each scalar op on real lanes, under its name in the engine. None traps: the caller reports a
// zero divisor or a negative count, and the result is then arbitrary.

namespace op {

#define FROM_LIBRARY(name, c_name) \
  INLINE f32 name(f32 x) { return ::c_name##f(x); } \
  INLINE f64 name(f64 x) { return ::c_name(x); }
#define AS_IN_LIBRARY(name) FROM_LIBRARY(name, name)

AS_IN_LIBRARY(floor) AS_IN_LIBRARY(ceil) AS_IN_LIBRARY(round)
AS_IN_LIBRARY(sqrt) AS_IN_LIBRARY(cbrt) AS_IN_LIBRARY(exp) AS_IN_LIBRARY(expm1)
AS_IN_LIBRARY(log) AS_IN_LIBRARY(log1p) AS_IN_LIBRARY(log2) AS_IN_LIBRARY(log10)
AS_IN_LIBRARY(sin) AS_IN_LIBRARY(cos) AS_IN_LIBRARY(tan)
AS_IN_LIBRARY(asin) AS_IN_LIBRARY(acos) AS_IN_LIBRARY(atan)
AS_IN_LIBRARY(sinh) AS_IN_LIBRARY(cosh) AS_IN_LIBRARY(tanh)
AS_IN_LIBRARY(asinh) AS_IN_LIBRARY(acosh) AS_IN_LIBRARY(atanh)
AS_IN_LIBRARY(erf) AS_IN_LIBRARY(erfc)
FROM_LIBRARY(erf_inv, erfinv) FROM_LIBRARY(abs, fabs)

#define FROM_LIBRARY_2(name, c_name) \
  INLINE f32 name(f32 a, f32 b) { return ::c_name##f(a, b); } \
  INLINE f64 name(f64 a, f64 b) { return ::c_name(a, b); }

FROM_LIBRARY_2(pow, pow) FROM_LIBRARY_2(atan2, atan2) FROM_LIBRARY_2(remainder, fmod)

// Signed overflow is undefined in C++, so integers wrap as unsigned ones.
#define WRAPPING(name, symbol) \
  template <class T> INLINE T name(T a, T b) { \
    if constexpr (is_float<T>) return a symbol b; \
    else return T(Unsigned<T>(a) symbol Unsigned<T>(b)); \
  }

WRAPPING(add, +) WRAPPING(subtract, -) WRAPPING(multiply, *)

#define OPERATOR(name, Result, symbol) \
  template <class T> INLINE Result name(T a, T b) { return a symbol b; }

OPERATOR(divide, T, /) OPERATOR(bitwise_and, T, &) OPERATOR(bitwise_or, T, |) OPERATOR(bitwise_xor, T, ^)
OPERATOR(equal, i32, ==) OPERATOR(not_equal, i32, !=) OPERATOR(less, i32, <)
OPERATOR(less_equal, i32, <=) OPERATOR(greater, i32, >) OPERATOR(greater_equal, i32, >=)

template <class T> INLINE bool is_negative(T x) {
  if constexpr (is_signed<T>) return x < 0;
  else return false;
}

template <class T> INLINE T negate(T x) {
  if constexpr (is_float<T>) return -x;
  else return subtract(T(0), x);
}

template <class T> INLINE T abs(T x) { return is_negative(x) ? negate(x) : x; }
template <class T> INLINE T sign(T x) { return x > 0 ? T(1) : x == 0 || ::is_nan(x) ? x : T(-1); }
template <class T> INLINE T min(T a, T b) { return b < a || ::is_nan(b) ? b : a; }
template <class T> INLINE T max(T a, T b) { return b > a || ::is_nan(b) ? b : a; }

template <class T> INLINE i32 is_nan(T x) { return ::is_nan(x); }
template <class T> INLINE i32 is_infinity(T x) { return abs(x) == infinity<T>(); }
template <class T> INLINE T rsqrt(T x) { return 1 / sqrt(x); }

template <class T> INLINE T sigmoid(T x) {
  T small = exp(-abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T> INLINE T check_divisor(T x) { return x; }
template <class T> INLINE T bitwise_not(T x) { return ~x; }
template <class T> INLINE T population_count(T x) { return sizeof(T) == 8 ? __popcll(x) : __popc(u32(x)); }
template <class T> INLINE T count_leading_zeros(T x) { return sizeof(T) == 8 ? __clzll(x) : __clz(i32(x)); }

template <class T> INLINE T quotient(T a, T b) {
  return b == 0 || (is_signed<T> && b == T(-1)) ? negate(a) : a / b;
}

template <class T> INLINE T remainder(T a, T b) {
  return b == 0 || (is_signed<T> && b == T(-1)) ? 0 : a % b;
}

template <class T> INLINE T pow(T base, T exponent) {
  T result = 1;
  for (Unsigned<T> rest = exponent; rest != 0; rest >>= 1) {
    if (rest & 1) result = multiply(result, base);
    base = multiply(base, base);
  }
  return result;
}

template <class T> INLINE T left_shift(T a, T count) {
  return Unsigned<T>(count) < 8 * sizeof(T) ? T(Unsigned<T>(a) << count) : 0;
}

template <class T> INLINE T right_shift(T a, T count) {
  return Unsigned<T>(count) < 8 * sizeof(T) ? a >> count : is_negative(a) ? T(-1) : 0;
}

}  // namespace op
