// Adds each window's value at the last extreme of that window. A thread takes one window.

typedef TYPE::Lane T;
typedef Extreme<TYPE, LARGEST, true> Winner;

struct WindowAxis {
  i64 size, windows, window, step, low;
  i64 source_stride, value_stride, out_stride;
};

struct Params {
  const T* source;
  const T* values;
  T* out;
  i64 windows;
  WindowAxis axes[RANK];  // innermost first
};

INLINE void run(const Params& p) {
  i64 rest = thread_number(), value = 0, begin[RANK], end[RANK], at[RANK];
  if (rest >= p.windows) return;
  UNROLL for (int a = 0; a < RANK; a++) {
    const WindowAxis& axis = p.axes[a];
    i64 coordinate = rest % axis.windows, start = coordinate * axis.step - axis.low;
    rest /= axis.windows;
    value += coordinate * axis.value_stride;
    at[a] = begin[a] = most(start, 0ll);
    end[a] = least(start + axis.window, axis.size);
    if (begin[a] >= end[a]) return;
  }

  Winner::State winner = Winner::identity();
  for (bool over = false; !over;) {
    i64 from = 0, to = 0;
    UNROLL for (int a = 0; a < RANK; a++) from += at[a] * p.axes[a].source_stride, to += at[a] * p.axes[a].out_stride;
    winner = Winner::join(winner, {p.source[from], to});
    over = true;
    UNROLL for (int a = 0; a < RANK; a++) {
      if (over && ++at[a] < end[a]) over = false;
      else if (over) at[a] = begin[a];
    }
  }
  atomic_add(p.out + winner.position, p.values[value]);
}
