// Gathers and scatters, in steps that share one way to find an indexed element. Only CHECK reports
// an index that is out of range; the other steps pass over it.
//
// Of several puts to one element the last must win. So each first writes its order as the element's
// CLAIM, in a race. PUT writes the value of whichever won, and corrects any claim that it outranks.
// Only if that happened does PUT_AGAIN have anything to do. PUT_LINES does all of that within a
// block, for puts that can meet only those of their own line, which is the innermost axis.

enum Step { CHECK, GATHER, ADD, PUT_ALONE, CLAIM, PUT, PUT_AGAIN, PUT_LINES };

typedef TYPE::Stored Element;
typedef Unsigned<Index> Claim;

// What the space has strides for: the result or updates, the indexed array, the claims, the order
// of puts, and then each array of indices.
enum { LISTED, INDEXED, CLAIMS, ORDER, FIRST_LIST, OPERANDS = FIRST_LIST + LISTS };

struct List {
  const POSITION::Stored* indices;
  i64 size, stride, claim_stride;  // of the axis that it addresses
};

struct Params {
  FaultSlot faults;
  Element* listed;
  Element* indexed;
  Claim* claims;
  u32* contested;
  i64 from_end;
  i64 origin[OPERANDS];
  List lists[LISTS];
  Space<RANK, OPERANDS> space;
};

INLINE i64 from_start(const Params& p, const List& list, i64 index) {
  return POSITION::SIGNED && p.from_end && index < 0 ? index + list.size : index;
}

// Adds the indices' part to the offsets, unless they are out of range.
INLINE Fault resolve(const Params& p, Index (&at)[OPERANDS]) {
  Fault fault;
  UNROLL for (int i = 0; i < LISTS; i++) {
    const List& list = p.lists[i];
    i64 given = list.indices[at[FIRST_LIST + i]];
    i64 index = from_start(p, list, given);
    bool bad = u64(index) >= u64(list.size);
    fault.note(bad, i, given);
    at[INDEXED] += Index(bad ? 0 : index) * Index(list.stride);
    at[CLAIMS] += Index(bad ? 0 : index) * Index(list.claim_stride);
  }
  return fault;
}

template <Step WHICH> INLINE void take_step(const Params& p) {
  if (WHICH == PUT_AGAIN && !*p.contested) return;
  if (WHICH == CLAIM && thread_number() == 0) *p.contested = 0;
  Index at[ITEMS][OPERANDS], size = Index(p.space.size);
  bool exists[ITEMS], valid[ITEMS];
  Fault faults[ITEMS];
  UNROLL for (int item = 0; item < ITEMS; item++) {
    Index position = p.space.position(item, ITEMS);
    UNROLL for (int i = 0; i < OPERANDS; i++) at[item][i] = Index(p.origin[i]);
    p.space.locate(least(position, size - 1), at[item]);
    faults[item] = resolve(p, at[item]);
    exists[item] = position < size;
    valid[item] = exists[item] && faults[item].site < 0;
  }

  Element values[ITEMS] = {};
  Claim claims[ITEMS] = {};
  UNROLL for (int item = 0; item < ITEMS; item++) {
    if (WHICH == CHECK || WHICH == CLAIM || !valid[item]) continue;
    values[item] = WHICH == GATHER ? p.indexed[at[item][INDEXED]] : p.listed[at[item][LISTED]];
    if (WHICH == PUT || WHICH == PUT_AGAIN) claims[item] = p.claims[at[item][CLAIMS]];
  }

  UNROLL for (int item = 0; item < ITEMS; item++) {
    Claim order = at[item][ORDER];
    if constexpr (WHICH == CHECK) {
      if (exists[item]) faults[item].report(p.faults, p.space.position(item, ITEMS));
    } else if constexpr (WHICH == GATHER) {
      if (exists[item]) p.listed[at[item][LISTED]] = values[item];
    } else if constexpr (WHICH == ADD) {
      if (valid[item]) atomic_add(p.indexed + at[item][INDEXED], values[item]);
    } else if constexpr (WHICH == CLAIM) {
      if (valid[item]) p.claims[at[item][CLAIMS]] = order;
    } else if (valid[item] && (WHICH == PUT_ALONE || claims[item] == order)) {
      p.indexed[at[item][INDEXED]] = values[item];
    } else if (valid[item] && WHICH == PUT && claims[item] < order) {
      atomicMax(p.claims + at[item][CLAIMS], order);
      *p.contested = 1;
    }
  }
}

#ifdef LINE_CLAIMS

INLINE void run(const Params& p) {
  __shared__ u32 claims[LINE_CLAIMS];
  Index puts = Index(p.space.axes[0].size), line[OPERANDS] = {};
  p.space.locate(Index(blockIdx.x) * puts, line);
  UNROLL for (int pass = 0; pass < 3; pass++) {
    for (Index put = threadIdx.x; put < puts; put += THREADS) {
      auto at = [&](int operand) { return line[operand] + put * Index(p.space.axes[0].strides[operand]); };
      i64 index = from_start(p, p.lists[0], p.lists[0].indices[at(FIRST_LIST)]);
      if (u64(index) >= u64(p.lists[0].size)) continue;
      if (pass == 0) atomicExch(claims + index, 0u);
      else if (pass == 1) atomicMax(claims + index, u32(put));
      else if (claims[index] == u32(put)) p.indexed[at(INDEXED) + Index(index * p.lists[0].stride)] = p.listed[at(LISTED)];
    }
    if (pass < 2) __syncthreads();
  }
}

#else

INLINE void run(const Params& p) { take_step<STEP>(p); }

#endif
