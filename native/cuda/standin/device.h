// What NVRTC would give a kernel, for the host's compiler. It includes nothing, to compile quickly.

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Blocks run one at a time, and these are a module's only variables.
#define __shared__ static
#define memcpy __builtin_memcpy

extern "C" {
struct Dim3 { unsigned x, y, z; };
extern Dim3 threadIdx, blockIdx, gridDim;

void __syncthreads();
unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
unsigned __ballot_sync(unsigned mask, bool vote);
float half_to_f32(unsigned short bits);
unsigned short f32_to_half(float x);

#define MATH(name) float name##f(float); double name(double);
#define MATH_2(name) float name##f(float, float); double name(double, double);
MATH(floor) MATH(ceil) MATH(round) MATH(fabs) MATH(sqrt) MATH(cbrt) MATH(exp) MATH(expm1)
MATH(log) MATH(log1p) MATH(log2) MATH(log10) MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos)
MATH(atan) MATH(sinh) MATH(cosh) MATH(tanh) MATH(asinh) MATH(acosh) MATH(atanh) MATH(erf)
MATH(erfc) MATH(erfinv) MATH_2(pow) MATH_2(atan2) MATH_2(fmod) MATH_2(hypot) MATH_2(copysign)
}

inline float fmaf(float a, float b, float c) { return a * b + c; }
inline double fma(double a, double b, double c) { return a * b + c; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

// Threads switch only at barriers and shuffles, so any plain update is atomic.
template <class T> T atomicAdd(T* p, T x) { T old = *p; *p = old + x; return old; }
template <class T> T atomicExch(T* p, T x) { T old = *p; *p = x; return old; }
template <class T> T atomicMin(T* p, T x) { T old = *p; *p = x < old ? x : old; return old; }
template <class T> T atomicMax(T* p, T x) { T old = *p; *p = x > old ? x : old; return old; }
template <class T> T atomicCAS(T* p, T expected, T x) { T old = *p; *p = old == expected ? x : old; return old; }

// As on a GPU, this one flushes subnormal numbers to zero.
inline float atomicAdd(float* p, float x) {
  auto flush = [](float y) { return fabsf(y) < 0x1p-126f ? y * 0 : y; };
  float old = *p;
  *p = flush(flush(old) + flush(x));
  return old;
}

extern "C" char __bss_start[], _end[];

template <class P> P parameter_of(void (*)(P));

#define EXPORT(kernel, threads) \
  typedef decltype(parameter_of(kernel)) Parameter; \
  static void enter(const void* bytes) { kernel(*(const Parameter*)bytes); } \
  struct Kernel { \
    void (*enter)(const void*); \
    unsigned long parameter_bytes, max_threads; \
    char *shared, *shared_end; \
  }; \
  extern "C" __attribute__((visibility("default"))) const Kernel standin_##kernel = {enter, sizeof(Parameter), threads, __bss_start, _end};
