// What a GPU has and the host's C library lacks.

#include <cmath>

#include "standin.h"

extern "C" {

float half_to_f32(unsigned short bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexpf(fraction, -24) : ldexpf(1024 + fraction, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

unsigned short f32_to_half(float x) {
  if (std::isnan(x)) return 0x7FFF;
  int sign = std::signbit(x) << 15;
  if (fabsf(x) >= 65520) return sign | 0x7C00;
  int exponent = fabsf(x) < 0x1p-14f ? -14 : ilogbf(x);
  return sign | (((exponent + 14) << 10) + int(nearbyintf(ldexpf(fabsf(x), 10 - exponent))));
}

// Newton's method: on erf from below near zero, and on the logarithm of erfc from above in the tails.
double erfinv(double y) {
  double size = fabs(y), x = size < 0.5 ? 0 : 6;
  if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
  for (int i = 0; i < 12; i++) {
    double slope = M_2_SQRTPI * exp(-x * x);
    x += size < 0.5 ? (size - erf(x)) / slope : log(erfc(x) / (1 - size)) * erfc(x) / slope;
  }
  return copysign(x, y);
}

float erfinvf(float y) { return erfinv(y); }

}
