// What every kernel starts with. NVRTC has no standard headers, so none is used.
//
// A kernel is a `Params` struct and a `run` function. Parameters are whole 8-byte words, in the
// order that the launching code pushes them. Upper-case names that no file defines are set for
// each launch.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
typedef Complex<f32> c64;
typedef Complex<f64> c128;

// Neighbouring elements that are loaded or stored by one instruction.
template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <class T> constexpr bool is_complex = same<T, c64> || same<T, c128>;
template <class T> constexpr bool is_signed = same<T, i32> || same<T, i64>;

template <bool FIRST, class A, class B> struct Choice { typedef A Type; };
template <class A, class B> struct Choice<false, A, B> { typedef B Type; };
template <class T> using Unsigned = typename Choice<sizeof(T) == 8, u64, u32>::Type;

// The first bytes of `from`, as another type.
template <class To, class From> INLINE To bits_as(const From& from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T> INLINE T least(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T most(T a, T b) { return b > a ? b : a; }

template <class T> INLINE bool is_nan(T x) {
  if constexpr (is_float<T>) return x != x;
  else return false;
}

template <class T> INLINE T infinity() { return T(bits_as<f32>(0x7F800000u)); }

// A kernel may be started while the one ahead of it still runs, which hides the time of a launch.
// So this comes before any use of memory. It then lets the next kernel start.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE u64 thread_number() { return u64(blockIdx.x) * THREADS + threadIdx.x; }

// The value that another thread of the warp holds. The whole warp must call this.
template <class T> INLINE T from_lane(T value, int lane) {
  auto words = bits_as<Pack<u32, sizeof(T) / 4>>(value);
  UNROLL for (int i = 0; i < int(sizeof(T) / 4); i++) {
    words.at[i] = __shfl_sync(0xFFFFFFFFu, words.at[i], lane);
  }
  return bits_as<T>(words);
}
