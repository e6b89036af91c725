// A matrix product that is small or has few rows, with its epilogue. It reads operands as they lie.
//
// A team shares the sums of one result of the LARGE factor, or of WIDTH neighbouring ones if those
// lie ACROSS the folded axes, for HEIGHT rows of the SMALL factor. Otherwise WIDTH is along the
// folded axes. The epilogue's first input is the sum.

typedef SUM::Lane T;

// The factors' strides follow those of the epilogue's operands.
enum { OF_LARGE = OPERANDS, OF_SMALL, STRIDES };

struct Params {
  FaultSlot faults;
  Operand operands[OPERANDS];  // whose step is between neighbouring results
  const LARGE::Stored* large;
  const SMALL::Stored* small;
  i64 small_step;  // along the folded axes
  i64 rows, row_strides[STRIDES];
  Team team;
  Space<KEPT_RANK, STRIDES> kept;
  Space<FOLDED_RANK, 2> folded;
};

constexpr int RESULTS = ACROSS ? WIDTH : 1, DEPTH = WIDTH / RESULTS;

INLINE f32 add_product(f32 sum, f32 a, f32 b) { return fmaf(a, b, sum); }
INLINE f64 add_product(f64 sum, f64 a, f64 b) { return fma(a, b, sum); }

// This member's share of the team's sums.
INLINE void multiply(const Params& p, T (&sums)[HEIGHT][RESULTS]) {
  typedef Pack<LARGE::Stored, WIDTH> Large;
  typedef Pack<SMALL::Stored, DEPTH> Small;
  Index base[STRIDES] = {}, rows[HEIGHT], end = Index(p.folded.size);
  p.kept.locate(Index(least(p.team.number(), p.kept.size - 1)), base);
  UNROLL for (int r = 0; r < HEIGHT; r++) {
    rows[r] = least(Index(blockIdx.y) * HEIGHT + r, Index(p.rows) - 1) * Index(p.row_strides[OF_SMALL]);
  }
  for (Index first = p.team.member(); first < end; first += ITEMS * p.team.size()) {
    Large large[ITEMS];
    Small small[ITEMS][HEIGHT];
    UNROLL for (int item = 0; item < ITEMS; item++) {
      Index at[2] = {base[OF_LARGE], base[OF_SMALL]};
      p.folded.locate(least(first + item * p.team.size(), end - 1), at);
      large[item] = *(const Large*)(p.large + at[0]);
      UNROLL for (int r = 0; r < HEIGHT; r++) {
        const SMALL::Stored* start = p.small + (at[1] + rows[r]);
        if constexpr (SMALL_PACKED) small[item][r] = *(const Small*)start;
        else UNROLL for (int i = 0; i < DEPTH; i++) small[item][r].at[i] = start[i * Index(p.small_step)];
      }
    }
    UNROLL for (int item = 0; item < ITEMS; item++) {
      bool exists = first + item * p.team.size() < end;
      UNROLL for (int r = 0; r < HEIGHT; r++) {
        UNROLL for (int i = 0; i < WIDTH; i++) {
          T& sum = sums[r][i % RESULTS];
          if (exists) sum = add_product(sum, LARGE::load(large[item].at[i]), SMALL::load(small[item][r].at[i % DEPTH]));
        }
      }
    }
  }
}

INLINE void run(const Params& p) {
  T sums[HEIGHT][RESULTS] = {};
  multiply(p, sums);

  // Members that are in one warp add up first. Each such part of a team then shares its sums.
  __shared__ T shared[THREADS * HEIGHT * RESULTS];
  int thread = threadIdx.x, spacing = 1 << p.team.spacing_bits, together = 1;
  for (; together < p.team.size() && together * spacing < 32; together *= 2) {
    UNROLL for (int r = 0; r < HEIGHT; r++) {
      UNROLL for (int i = 0; i < RESULTS; i++) sums[r][i] += from_lane(sums[r][i], (thread ^ together * spacing) & 31);
    }
  }
  int teams = THREADS >> p.team.bits, per_row = teams * RESULTS, parts = p.team.size() / together;
  i64 first_team = i64(blockIdx.x) * teams;
  if (p.team.member() % together == 0) {
    T* part = shared + p.team.member() / together * HEIGHT * per_row + int(p.team.number() - first_team) * RESULTS;
    UNROLL for (int r = 0; r < HEIGHT; r++) {
      UNROLL for (int i = 0; i < RESULTS; i++) part[r * per_row + i] = sums[r][i];
    }
  }
  __syncthreads();

  Fault fault;
  for (int place = thread; place < HEIGHT * per_row; place += THREADS) {
    i64 number = first_team + place % per_row / RESULTS;
    Index row = Index(blockIdx.y) * HEIGHT + place / per_row, at[STRIDES] = {};
    if (number >= p.kept.size || row >= p.rows) continue;
    p.kept.locate(Index(number), at);
    UNROLL for (int i = 0; i < OPERANDS; i++) {
      at[i] += row * Index(p.row_strides[i]) + place % RESULTS * Index(p.operands[i].step);
    }
    Inputs inputs;
    inputs.load(p.operands, at, 1);
    T& sum = inputs.v0.elements.at[0] = shared[place];
    for (int part = 1; part < parts; part++) sum += shared[part * HEIGHT * per_row + place];
    Outputs outputs;
    Rows none;
    evaluate(inputs, 0, true, none, none, outputs, fault);
    outputs.store(p.operands, at, 1, true);
  }
  fault.report(p.faults, thread_number() * gridDim.y + blockIdx.y);
}
