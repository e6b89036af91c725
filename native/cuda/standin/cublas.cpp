// Column-major matrix products, with the argument checks that cuBLAS documents.

#include <complex>
#include <cstring>
#include <vector>

#include "standin.h"

enum Type { R_32F = 0, R_64F = 1, R_16F = 2, C_32F = 4, C_64F = 5, R_16BF = 14 };
enum Compute { FULL_32 = 68, FULL_64 = 70, FAST_TF32 = 77 };
typedef std::complex<double> Number;

struct Handle {
  int gpu;
  Stream* stream = nullptr;
};

static float with_bits(uint32_t bits) {
  float x;
  return memcpy(&x, &bits, 4), x;
}

// Rounds to nearest, ties to even, by dropping bits of an f32.
static uint32_t rounded_bits(float x, int dropped) {
  uint32_t bits;
  memcpy(&bits, &x, 4);
  return x != x ? 0x7FC00000 : (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
}

struct Matrix {
  char* start;
  int type;
  int64_t pitch, stride;

  size_t width() const { return type == C_64F ? 16 : type == R_64F || type == C_32F ? 8 : type == R_32F ? 4 : 2; }
  char* at(int64_t batch, int64_t row, int64_t column) const { return start + (batch * stride + column * pitch + row) * width(); }

  void check(int64_t count, int64_t rows, int64_t columns) const {
    REQUIRE(pitch >= rows && stride >= 0 && uintptr_t(start) % width() == 0, "a matrix is misdescribed");
    check_range(uintptr_t(start), at(count - 1, rows, columns - 1) - start);
  }

  Number read(const char* p) const {
    switch (type) {
      case R_16F: return half_to_f32(*(uint16_t*)p);
      case R_16BF: return with_bits(uint32_t(*(uint16_t*)p) << 16);
      case R_32F: return *(float*)p;
      case R_64F: return *(double*)p;
      case C_32F: return *(std::complex<float>*)p;
      default: return *(Number*)p;
    }
  }

  void write(char* p, Number x) const {
    switch (type) {
      case R_16F: *(uint16_t*)p = f32_to_half(x.real()); break;
      case R_16BF: *(uint16_t*)p = rounded_bits(x.real(), 16) >> 16; break;
      case R_32F: *(float*)p = x.real(); break;
      case R_64F: *(double*)p = x.real(); break;
      case C_32F: *(std::complex<float>*)p = x; break;
      default: *(Number*)p = x;
    }
  }

  // One matrix as `count` lines of `length`, which are its columns or else its rows.
  std::vector<Number> lines(int64_t batch, int64_t count, int64_t length, bool columns, bool tf32) const {
    std::vector<Number> all;
    for (int64_t line = 0; line < count; line++) {
      for (int64_t i = 0; i < length; i++) {
        Number x = read(columns ? at(batch, i, line) : at(batch, line, i));
        all.push_back(tf32 ? with_bits(rounded_bits(x.real(), 13)) : x);
      }
    }
    return all;
  }
};

static int gemm(Handle* handle, int flip_a, int flip_b, int64_t m, int64_t n, int64_t k, char* alpha, Matrix a, Matrix b,
                char* beta, Matrix c, int64_t count, int compute) {
  IN_CONTEXT;
  bool half = a.type == R_16F || a.type == R_16BF, twice = a.type == R_64F || a.type == C_64F;
  REQUIRE(handle->gpu == current && m > 0 && n > 0 && k > 0 && count > 0, "a bad handle or size");
  REQUIRE(a.type == b.type && (c.type == a.type || (half && c.type == R_32F)), "unsupported types");
  REQUIRE(twice ? compute == FULL_64 : compute == FULL_32 || (compute == FAST_TF32 && a.type == R_32F), "unsupported compute type");
  REQUIRE(count == 1 || c.stride >= c.pitch * n, "results overlap");
  Matrix factor = {nullptr, half ? R_32F : a.type};
  REQUIRE(factor.read(alpha) == 1.0 && factor.read(beta) == 0.0, "unexpected factors");
  enqueue(handle->stream, [=] {
    a.check(count, flip_a ? k : m, flip_a ? m : k), b.check(count, flip_b ? n : k, flip_b ? k : n), c.check(count, m, n);
    bool complex = a.type == C_32F || a.type == C_64F;
    for (int64_t batch = 0; batch < count; batch++) {
      auto rows = a.lines(batch, m, k, flip_a, compute == FAST_TF32), columns = b.lines(batch, n, k, !flip_b, compute == FAST_TF32);
      for (int64_t place = 0; place < m * n; place++) {
        const Number *row = &rows[place % m * k], *column = &columns[place / m * k];
        Number sum = 0;
        for (int64_t i = 0; i < k; i++) sum += complex ? row[i] * column[i] : row[i].real() * column[i].real();
        c.write(c.at(batch, place % m, place / m), sum);
      }
    }
  });
  return 0;
}

extern "C" {

int cublasGetProperty(int which, int* value) { return *value = which == 0 ? 12 : 0, 0; }
int cublasSetStream_v2(Handle* handle, Stream* stream) { return handle->stream = stream, 0; }
int cublasSetMathMode(Handle*, int) { return 0; }

int cublasCreate_v2(Handle** handle) {
  IN_CONTEXT;
  return *handle = new Handle{current}, 0;
}

int cublasGemmEx(Handle* handle, int flip_a, int flip_b, int m, int n, int k, char* alpha, char* a, int a_type, int a_pitch,
                 char* b, int b_type, int b_pitch, char* beta, char* c, int c_type, int c_pitch, int compute, int) {
  return gemm(handle, flip_a, flip_b, m, n, k, alpha, {a, a_type, a_pitch}, {b, b_type, b_pitch}, beta, {c, c_type, c_pitch}, 1, compute);
}

#define STRIDED_BATCHED(name, Size) \
  int name(Handle* handle, int flip_a, int flip_b, Size m, Size n, Size k, char* alpha, char* a, int a_type, Size a_pitch, \
           int64_t a_stride, char* b, int b_type, Size b_pitch, int64_t b_stride, char* beta, char* c, int c_type, \
           Size c_pitch, int64_t c_stride, Size count, int compute, int) { \
    return gemm(handle, flip_a, flip_b, m, n, k, alpha, {a, a_type, a_pitch, a_stride}, {b, b_type, b_pitch, b_stride}, beta, \
                {c, c_type, c_pitch, c_stride}, count, compute); \
  }

STRIDED_BATCHED(cublasGemmStridedBatchedEx, int)
STRIDED_BATCHED(cublasGemmStridedBatchedEx_64, int64_t)

}
