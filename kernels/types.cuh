// Element types. Each has a stored form, a lane that arithmetic is done in, and a cast from any lane.

#ifdef __CUDA_ARCH__
INLINE f32 half_to_f32(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

INLINE u16 f32_to_half(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

// Narrows with round-to-odd, which a later rounding to fewer bits cannot tell from the exact value.
template <class T> INLINE f32 to_odd_f32(T x) {
  if constexpr (is_complex<T>) {
    return to_odd_f32(x.re);
  } else if constexpr (same<T, f32>) {
    return x;
  } else if constexpr (same<T, f64>) {
    f32 nearest = f32(x);
    u32 toward_zero = bits_as<u32>(nearest) - (fabs(f64(nearest)) > fabs(x));
    return bits_as<f32>(toward_zero | (f64(nearest) != x));
  } else if constexpr (same<T, u64>) {
    return to_odd_f32(f64(x >> 53 == 0 ? x : (x & ~2047ull) | u64((x & 2047) != 0) << 11));
  } else if constexpr (same<T, i64>) {
    f32 magnitude = to_odd_f32(x < 0 ? 0 - u64(x) : u64(x));
    return x < 0 ? -magnitude : magnitude;
  } else {
    return to_odd_f32(f64(x));
  }
}

template <class S, class L, int BITS> struct Integer {
  typedef S Stored;
  typedef L Lane;
  static constexpr bool SIGNED = i64(S(-1)) == -1 && !same<S, u64>;
  static constexpr u64 HIGHEST = ~0ull >> (64 - BITS + SIGNED);

  static INLINE Lane load(Stored x) { return x; }
  static INLINE Stored store(Lane x) { return Stored(x); }

  template <class T> static INLINE Lane cast(T x) {
    if constexpr (is_complex<T>) {
      return cast(x.re);
    } else if constexpr (is_float<T>) {
      constexpr i64 lowest = SIGNED ? -i64(HIGHEST) - 1 : 0;
      return x != x ? 0 : x <= T(lowest) ? Lane(lowest) : x >= T(HIGHEST) ? Lane(HIGHEST) : Lane(x);
    } else if constexpr (BITS >= 8) {
      return Stored(x);
    } else {
      Lane high = Lane(u32(x) << (32 - BITS));
      return SIGNED ? high >> (32 - BITS) : Lane(u32(x) & HIGHEST);
    }
  }
};

template <class L> struct Plain {
  typedef L Stored;
  typedef L Lane;

  static INLINE Lane load(Stored x) { return x; }
  static INLINE Stored store(Lane x) { return x; }

  template <class T> static INLINE Lane cast(T x) {
    if constexpr (is_complex<L>) {
      typedef decltype(L::re) Part;
      if constexpr (is_complex<T>) return {Part(x.re), Part(x.im)};
      else return {Part(x), 0};
    } else if constexpr (is_complex<T>) {
      return Lane(x.re);
    } else {
      return Lane(x);
    }
  }
};

// A float narrower than f32. `store` rounds to nearest, ties to even.
template <class Self, class S> struct Narrow {
  typedef S Stored;
  typedef f32 Lane;

  template <class T> static INLINE f32 cast(T x) { return Self::load(Self::store(to_odd_f32(x))); }
};

struct F16 : Narrow<F16, u16> {
  static INLINE f32 load(u16 bits) { return half_to_f32(bits); }
  static INLINE u16 store(f32 x) { return f32_to_half(x); }
};

struct BF16 : Narrow<BF16, u16> {
  static INLINE f32 load(u16 bits) { return bits_as<f32>(u32(bits) << 16); }

  static INLINE u16 store(f32 x) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    u32 bits = bits_as<u32>(x);
    return (x != x ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
  }
};

// Magnitudes stop at `CEILING`, and NaN is `NOT_A_NUMBER`.
template <int FRACTION, u32 BIAS, u32 CEILING, u32 NOT_A_NUMBER> INLINE u8 to_f8(f32 x) {
  constexpr int DROPPED = 23 - FRACTION;
  // Adding a float whose last place is the smallest subnormal makes the hardware round.
  constexpr u32 ALIGNER = (128 - BIAS + DROPPED) << 23;
  u32 bits = bits_as<u32>(fabsf(x));
  u32 rounded = bits + (1u << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1);
  u32 normal = (rounded - ((127 - BIAS) << 23)) >> DROPPED;
  u32 subnormal = bits_as<u32>(fabsf(x) + bits_as<f32>(ALIGNER)) - ALIGNER;
  u32 magnitude = least(bits < (128 - BIAS) << 23 ? subnormal : normal, CEILING);
  return (x != x ? NOT_A_NUMBER : magnitude) | (bits_as<u32>(x) >> 24 & 0x80);
}

struct F8E5M2 : Narrow<F8E5M2, u8> {
  static INLINE f32 load(u8 bits) { return half_to_f32(bits << 8); }
  static INLINE u8 store(f32 x) { return to_f8<2, 15, 0x7C, 0x7E>(x); }
};

struct F8E4M3 : Narrow<F8E4M3, u8> {
  // Placed in an f16, the exponent's bias is 8 too large.
  static INLINE f32 load(u8 bits) {
    u32 magnitude = bits & 0x7F;
    return half_to_f32((magnitude == 0x7F ? 0x7E00 : magnitude << 7) | (bits & 0x80) << 8) * 256;
  }

  static INLINE u8 store(f32 x) { return to_f8<3, 7, 0x7E, 0x7F>(x); }
};

typedef Integer<u8, i32, 2> U2;
typedef Integer<u8, i32, 4> U4;
typedef Integer<u8, i32, 8> U8;
typedef Integer<u16, i32, 16> U16;
typedef Integer<u32, u32, 32> U32;
typedef Integer<u64, u64, 64> U64;
typedef Integer<i8, i32, 2> S2;
typedef Integer<i8, i32, 4> S4;
typedef Integer<i8, i32, 8> S8;
typedef Integer<i16, i32, 16> S16;
typedef Integer<i32, i32, 32> S32;
typedef Integer<i64, i64, 64> S64;
typedef Plain<f32> F32;
typedef Plain<f64> F64;
typedef Plain<c64> C64;
typedef Plain<c128> C128;
