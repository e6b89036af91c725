// A running fold along the middle axis of [outer, length, inner]. A team takes one chunk of a line.
// Lines of several chunks are gone over twice: for each chunk's total, and then, starting from the
// running fold of those totals, for the results.

typedef FOLD Fold;
typedef Fold::State T;

struct Params {
  const T* source;
  T* out;            // row-major, or null when only totals are wanted
  T* totals;         // [outer, chunks, inner], or null
  const T* carries;  // likewise
  i64 outer, length, inner;
  i64 strides[3];
  i64 chunks, chunk_length;
  Team team;  // of neighbouring threads
};

// Folds the earlier members' totals into `before`, and everyone's into `carry`.
INLINE void share(const Team& team, T total, T& before, T& carry) {
  int lane = threadIdx.x & 31, width = least(team.size(), 32), place = lane & (width - 1);
  for (int distance = 1; distance < width; distance *= 2) {
    T earlier = from_lane(total, (lane - distance) & 31);
    if (place >= distance) total = Fold::join(earlier, total);
  }
  T previous = from_lane(total, (lane - 1) & 31), warp_total = from_lane(total, lane | (width - 1));
  before = carry;
  if (team.size() <= 32) {
    carry = Fold::join(carry, warp_total);
  } else {
    T* warp_totals = (T*)exchange();
    int warp = threadIdx.x / 32, warps = team.size() / 32, first = warp & ~(warps - 1);
    if (lane == 0) warp_totals[warp] = warp_total;
    __syncthreads();
    for (int other = first; other < first + warps; other++) {
      if (other == warp) before = carry;
      carry = Fold::join(carry, warp_totals[other]);
    }
    __syncthreads();
  }
  if (place > 0) before = Fold::join(before, previous);
}

INLINE void run(const Params& p) {
  i64 job = p.team.number(), column = job % p.inner, chunk = job / p.inner % p.chunks;
  i64 row = job / p.inner / p.chunks;
  bool active = row < p.outer;
  i64 begin = chunk * p.chunk_length, end = active ? least(begin + p.chunk_length, p.length) : begin;
  i64 line = row * p.strides[0] + column * p.strides[2];

  T carry = active && chunk > 0 && p.carries ? p.carries[job - p.inner] : Fold::identity();
  // Every thread goes round equally often, because they wait for each other.
  for (i64 done = 0; done < p.chunk_length; done += ITEMS * p.team.size()) {
    i64 first = begin + done + ITEMS * p.team.member();
    T values[ITEMS], before;
    UNROLL for (int i = 0; i < ITEMS; i++) {
      values[i] = first + i < end ? p.source[line + (first + i) * p.strides[1]] : Fold::identity();
    }
    UNROLL for (int i = 1; i < ITEMS; i++) values[i] = Fold::join(values[i - 1], values[i]);
    share(p.team, values[ITEMS - 1], before, carry);
    UNROLL for (int i = 0; i < ITEMS; i++) {
      if (!p.out || first + i >= end) continue;
      bool opening = first == 0;
      p.out[(row * p.length + first + i) * p.inner + column] = opening ? values[i] : Fold::join(before, values[i]);
    }
  }
  if (active && p.totals && p.team.member() == 0) p.totals[job] = carry;
}
