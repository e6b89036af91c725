// Sorts rows: short runs in shared memory, then, if MERGING, pairs of runs into one. Only the
// first `keep` of any run can matter, so the rest are dropped as early as possible.

typedef TYPE::Lane T;
typedef Unsigned<T> Key;

// No two entries of a row are equal, which makes any sort stable.
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  u32 position;

  INLINE bool precedes(const Entry& other) const {
    return key < other.key || (key == other.key && position < other.position);
  }
};

// Sorted runs of `span` elements of each row, of which the first `held` are stored.
struct Runs {
  Entry* entries;
  i64 span, held, count;

  INLINE Entry* run(i64 row, i64 number) const { return entries + (row * count + number) * held; }
  INLINE i64 stored(i64 number, i64 length) const { return least(held, length - number * span); }
};

struct Params {
  const T* source;
  void* out;
  i64 rows, length, row_stride, step;
  u32 descending, positions;
  Runs from, to;  // when `to` has one run for each row, that goes to `out`
};

INLINE void place(const Params& p, i64 row, i64 number, i64 rank, Entry entry) {
  if (rank >= p.to.stored(number, p.length)) return;
  if (p.to.count > 1) p.to.run(row, number)[rank] = entry;
  else if (p.positions) ((i64*)p.out)[row * p.to.held + rank] = entry.position;
  else ((T*)p.out)[row * p.to.held + rank] = p.source[row * p.row_stride + entry.position * p.step];
}

#if MERGING

// An entry's rank among two runs is its rank in its own plus the entries of the other before it.
INLINE void run(const Params& p) {
  i64 thread = thread_number(), rank = thread % p.from.held, number = thread / p.from.held % p.from.count;
  i64 row = thread / p.from.held / p.from.count, partner = number ^ 1;
  if (row >= p.rows || rank >= p.from.stored(number, p.length)) return;
  Entry entry = p.from.run(row, number)[rank];
  u32 low = 0, high = partner < p.from.count ? p.from.stored(partner, p.length) : 0;
  const Entry* others = p.from.run(row, partner);
  while (low < high) {
    u32 middle = low + (high - low) / 2;
    Entry other = others[middle];
    if (other.precedes(entry)) low = middle + 1;
    else high = middle;
  }
  place(p, row, number / 2, rank + low, entry);
}

#else

// A bitonic network over a TILE of entries, which holds whole runs whose span is a power of two.
INLINE void run(const Params& p) {
  __shared__ Entry tile[TILE];
  int span = p.to.span;
  i64 first = i64(blockIdx.x) * (TILE / span);
  for (int i = threadIdx.x; i < TILE; i += THREADS) {
    i64 row = (first + i / span) / p.to.count, position = (first + i / span) % p.to.count * span + i % span;
    Entry entry = {~Key(0), ~0u};
    if (row < p.rows && position < p.length) {
      entry = {key_of(p.source[row * p.row_stride + position * p.step], p.descending), u32(position)};
    }
    tile[i] = entry;
  }
  __syncthreads();
  for (int sorted = 1; sorted < span; sorted *= 2) {
    for (int distance = sorted; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < TILE / 2; pair += THREADS) {
        int low = 2 * pair - (pair & (distance - 1));
        int high = low ^ (distance == sorted ? 2 * sorted - 1 : distance);
        Entry a = tile[low], b = tile[high];
        if (b.precedes(a)) tile[low] = b, tile[high] = a;
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < TILE; i += THREADS) {
    i64 row = (first + i / span) / p.to.count;
    if (row < p.rows) place(p, row, (first + i / span) % p.to.count, i % span, tile[i]);
  }
}

#endif
