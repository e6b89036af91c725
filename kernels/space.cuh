// From a position in an iteration space to each operand's offset.

// 32 bits where the launching code has shown every position and offset to fit.
typedef Choice<WIDE, i64, i32>::Type Index;

template <int COUNT> struct Axis {
  i64 size;
  u32 magic, shift;
  i64 strides[COUNT];

  // Granlund and Montgomery's division by an invariant, for a position below 2^31.
  INLINE Index divide(Index position) const {
    if constexpr (WIDE) return position / size;
    else return (__umulhi(position, magic) + u32(position)) >> shift;
  }
};

template <int AXES, int COUNT> struct Space {
  i64 size;
  Axis<COUNT> axes[AXES];  // innermost first

  // Adds to the offsets, and returns the coordinate along the innermost axis.
  INLINE Index locate(Index position, Index (&offsets)[COUNT]) const {
    Index innermost = 0;
    UNROLL for (int a = 0; a < AXES; a++) {
      Index rest = a == AXES - 1 ? 0 : axes[a].divide(position);
      Index coordinate = position - rest * Index(axes[a].size);
      UNROLL for (int i = 0; i < COUNT; i++) offsets[i] += coordinate * Index(axes[a].strides[i]);
      if (a == 0) innermost = coordinate;
      position = rest;
    }
    return innermost;
  }

  // The position of one of a thread's `items`. Neighbouring threads get neighbouring positions.
  static INLINE Index position(int item, int items) {
    return (Index(blockIdx.x) * items + item) * THREADS + Index(threadIdx.x);
  }
};
