// One pass of a stable sort of long rows by the bytes of their keys, from the lowest up. A block
// takes a tile of a row. It first counts the tile's digits. Once those counts have been summed
// along the row it comes again, MOVING each element to its place in the order of this digit.

typedef TYPE::Lane T;

constexpr int DIGITS = 256, TILE = THREADS * ITEMS;
static_assert(THREADS == DIGITS, "a thread keeps the books of one digit");

struct Params {
  const T* values;
  const u32* positions;  // null where each is the element's own
  u32* counts;           // [rows, tiles, DIGITS]; when MOVING, of the row up to each tile's end
  T* moved_values;       // these three are [rows, keep], or null
  u32* moved_positions;
  i64* final_positions;
  i64 length, keep, tiles, row_stride, step;
  u32 descending, shift;

  INLINE u32 digit_of(T value) const { return u32(key_of(value, descending) >> shift) % DIGITS; }
};

// A warp holds a stretch of the tile, each item of which is 32 neighbouring elements.
struct Tile {
  i64 row, first;
  int size;
  T values[ITEMS];

  static INLINE int place(int item) { return (threadIdx.x / 32 * ITEMS + item) * 32 + threadIdx.x % 32; }

  INLINE void load(const Params& p) {
    row = blockIdx.x / u32(p.tiles);
    first = i64(blockIdx.x % u32(p.tiles)) * TILE;
    size = int(least(p.length - first, i64(TILE)));
    const T* start = p.values + row * p.row_stride + first * p.step;
    UNROLL for (int item = 0; item < ITEMS; item++) values[item] = start[least(place(item), size - 1) * p.step];
  }
};

#if MOVING

constexpr int WARPS = THREADS / 32;

// How many of the warp's elements before this one have its digit. `seen` counts those of earlier items.
INLINE u32 rank_in_warp(u32 digit, u32* seen) {
  u32 alike = ~0u, lane = threadIdx.x % 32;
  UNROLL for (u32 bit = 1; bit < DIGITS; bit *= 2) {
    u32 set = __ballot_sync(~0u, digit & bit);
    alike &= digit & bit ? set : ~set;
  }
  u32 leader = 31 - __clz(alike), earlier = lane == leader ? atomicAdd(seen + digit, u32(__popc(alike))) : 0;
  return from_lane(earlier, leader) + __popc(alike & ((1u << lane) - 1));
}

// The sum of the values of the threads before this one.
INLINE u64 sum_before(u64 value) {
  __shared__ u64 warp_sums[WARPS];
  u64 sum = value;
  int lane = threadIdx.x % 32;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    u64 earlier = from_lane(sum, (lane - distance) & 31);
    if (lane >= distance) sum += earlier;
  }
  if (lane == 31) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  for (u32 warp = 0; warp < threadIdx.x / 32; warp++) sum += warp_sums[warp];
  return sum - value;
}

// The tile is first ordered in shared memory, so that each digit's elements are written together.
INLINE void run(const Params& p) {
  __shared__ u32 starts[WARPS][DIGITS], offsets[DIGITS], positions[POSITIONS ? TILE : 1];
  __shared__ T values[TILE];
  Tile tile;
  tile.load(p);
  u32 own = threadIdx.x, *seen = starts[threadIdx.x / 32], ranks[ITEMS];
  u32 so_far = p.counts[u64(blockIdx.x) * DIGITS + own];
  u32 in_row = p.counts[((tile.row + 1) * p.tiles - 1) * DIGITS + own];
  UNROLL for (int warp = 0; warp < WARPS; warp++) starts[warp][own] = 0;
  __syncthreads();

  // Places past the end of the row get the last digit, and so stay last.
  auto digit = [&](int item) { return tile.place(item) < tile.size ? p.digit_of(tile.values[item]) : DIGITS - 1; };
  UNROLL for (int item = 0; item < ITEMS; item++) ranks[item] = rank_in_warp(digit(item), seen);
  __syncthreads();

  u32 counts[WARPS], in_tile = 0;
  UNROLL for (int warp = 0; warp < WARPS; warp++) in_tile += counts[warp] = starts[warp][own];
  if (own == DIGITS - 1) in_tile -= TILE - tile.size;
  u64 lower = sum_before(u64(in_row) << 32 | in_tile);
  u32 start = u32(lower);
  offsets[own] = u32(lower >> 32) + (so_far - in_tile) - start;
  UNROLL for (int warp = 0; warp < WARPS; warp++) starts[warp][own] = start, start += counts[warp];
  __syncthreads();

  UNROLL for (int item = 0; item < ITEMS; item++) {
    u32 rank = seen[digit(item)] + ranks[item];
    i64 position = tile.first + least(tile.place(item), tile.size - 1);
    values[rank] = tile.values[item];
    if constexpr (POSITIONS) positions[rank] = p.positions ? p.positions[tile.row * p.length + position] : u32(position);
  }
  __syncthreads();

  UNROLL for (int item = 0; item < ITEMS; item++) {
    int rank = item * THREADS + threadIdx.x;
    u32 place = offsets[p.digit_of(values[rank])] + rank;
    if (rank >= tile.size || place >= p.keep) continue;
    i64 at = tile.row * p.keep + place;
    if (p.moved_values) p.moved_values[at] = values[rank];
    if constexpr (POSITIONS) {
      if (p.moved_positions) p.moved_positions[at] = positions[rank];
      else p.final_positions[at] = positions[rank];
    }
  }
}

#else

INLINE void run(const Params& p) {
  __shared__ u32 counts[DIGITS];
  Tile tile;
  tile.load(p);
  counts[threadIdx.x] = 0;
  __syncthreads();
  UNROLL for (int item = 0; item < ITEMS; item++) {
    if (tile.place(item) < tile.size) atomicAdd(counts + p.digit_of(tile.values[item]), 1u);
  }
  __syncthreads();
  p.counts[u64(blockIdx.x) * DIGITS + threadIdx.x] = counts[threadIdx.x];
}

#endif
