// Plain arithmetic on complex lanes.

namespace op {

#define COMPLEX template <class T> INLINE Complex<T>

COMPLEX negate(Complex<T> z) { return {-z.re, -z.im}; }
COMPLEX conjugate(Complex<T> z) { return {z.re, -z.im}; }
COMPLEX add(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
COMPLEX subtract(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
COMPLEX multiply(Complex<T> a, Complex<T> b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

template <class T> INLINE T imag(Complex<T> z) { return z.im; }
template <class T> INLINE T abs(Complex<T> z) { return T(::hypot(f64(z.re), f64(z.im))); }
template <class T> INLINE i32 is_nan(Complex<T> z) { return is_nan(z.re) || is_nan(z.im); }
template <class T> INLINE i32 is_infinity(Complex<T> z) { return is_infinity(z.re) || is_infinity(z.im); }
template <class T> INLINE i32 equal(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> INLINE i32 not_equal(Complex<T> a, Complex<T> b) { return !equal(a, b); }

}  // namespace op
