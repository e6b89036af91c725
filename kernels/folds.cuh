// Ways to fold many values into one, and threads that do so together.
//
// A fold has a `State`, its `identity`, `join` for two states in either order, and the `result` of
// a state. `take` joins a value that comes after all that the state has seen.

template <class T> struct ValueFold {
  typedef T State;
  typedef T Result;
  static INLINE Result result(State state) { return state; }
};

template <class Type> struct Sum : ValueFold<typename Type::Lane> {
  typedef typename Type::Lane T;
  static INLINE T identity() { return Type::cast(0); }
  static INLINE T join(T a, T b) { return op::add(a, b); }
};

template <class Type> struct Product : ValueFold<typename Type::Lane> {
  typedef typename Type::Lane T;
  static INLINE T identity() { return Type::cast(1); }
  static INLINE T join(T a, T b) { return op::multiply(a, b); }
};

// An infinity saturates to an integer type's extreme.
template <class Type> struct Min : ValueFold<typename Type::Lane> {
  typedef typename Type::Lane T;
  static INLINE T identity() { return Type::cast(infinity<f32>()); }
  static INLINE T join(T a, T b) { return op::min(a, b); }
};

template <class Type> struct Max : ValueFold<typename Type::Lane> {
  typedef typename Type::Lane T;
  static INLINE T identity() { return Type::cast(-infinity<f32>()); }
  static INLINE T join(T a, T b) { return op::max(a, b); }
};

// The position of the largest or smallest value, or of the last NaN.
template <class Type, bool HIGH, bool LAST_TIE> struct Extreme {
  typedef typename Type::Lane T;
  struct alignas(16) State { T value; i64 position; };
  typedef i64 Result;

  static INLINE State identity() { return {0, -1}; }
  static INLINE Result result(State state) { return state.position; }

  static INLINE bool beats(State a, State b) {
    bool later = a.position > b.position;
    if (a.position < 0 || b.position < 0) return later;
    if (is_nan(a.value)) return later || !is_nan(b.value);
    return a.value == b.value ? later == LAST_TIE : HIGH ? a.value > b.value : a.value < b.value;
  }

  static INLINE State join(State a, State b) {
    bool second = beats(b, a);
    return {second ? b.value : a.value, second ? b.position : a.position};
  }
};

template <class Fold, class T> INLINE void take(Fold, T& state, T value, i64) { state = Fold::join(state, value); }

template <class Type, bool HIGH, bool LAST_TIE, class State, class T>
INLINE void take(Extreme<Type, HIGH, LAST_TIE>, State& state, T value, i64 position) {
  bool wins = (HIGH ? value > state.value : value < state.value) | (LAST_TIE & (value == state.value));
  if (wins | bool(is_nan(value)) | (state.position < 0)) state = {value, position};
}

// Room for one state for each thread of the block.
INLINE void* exchange() {
  __shared__ Pack<u64, 2> states[THREADS];
  return states;
}

// A block's threads, divided into teams of 2^bits members that are 2^spacing_bits threads apart.
struct Team {
  u32 bits, spacing_bits;

  INLINE int size() const { return 1 << bits; }
  INLINE int member() const { return threadIdx.x >> spacing_bits & (size() - 1); }

  // Which team of the whole grid this is.
  INLINE i64 number() const {
    u32 low = threadIdx.x & ((1u << spacing_bits) - 1), high = threadIdx.x >> (bits + spacing_bits);
    return i64(blockIdx.x) * (THREADS >> bits) + (high << spacing_bits | low);
  }

  // Gives each member the fold of all their states. The whole block must call this.
  template <class Fold> INLINE typename Fold::State fold(typename Fold::State state) const {
    int thread = threadIdx.x, spacing = 1 << spacing_bits, reach = spacing << bits;
    for (int distance = spacing; distance < least(reach, 32); distance *= 2) {
      state = Fold::join(state, from_lane(state, (thread ^ distance) & 31));
    }
    int step = most(spacing, 32);
    if (reach <= step) return state;
    auto* states = (typename Fold::State*)exchange();
    states[thread] = state;
    __syncthreads();
    int first = thread & ~(reach - step);
    state = states[first];
    for (int other = step; other < reach; other += step) state = Fold::join(state, states[first + other]);
    __syncthreads();
    return state;
  }
};
