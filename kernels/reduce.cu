// Folds an expression over some axes. A team takes one result, or a group of results if groups lie
// ACROSS the folded axes. Each row of the grid takes one part of the folded space.

typedef FOLD Fold;

struct Params {
  FaultSlot faults;
  Operand operands[OPERANDS];
  void* out;  // results if the grid has one row, and otherwise each part's states
  i64 length;  // of the innermost folded axis, in elements
  i64 part_size;
  Team team;
  Space<KEPT_RANK, OPERANDS> kept;
  Space<FOLDED_RANK, OPERANDS> folded;
};

INLINE void run(const Params& p) {
  constexpr int RESULTS = ACROSS ? GROUP : 1;
  i64 number = p.team.number();
  Index base[OPERANDS] = {};
  p.kept.locate(Index(least(number, p.kept.size - 1)), base);
  Index begin = Index(blockIdx.y) * Index(p.part_size);
  Index end = number < p.kept.size ? Index(least(begin + p.part_size, p.folded.size)) : begin;

  Fold::State states[GROUP];
  UNROLL for (int i = 0; i < GROUP; i++) states[i] = Fold::identity();
  Fault fault;
  for (Index first = begin + p.team.member(); first < end; first += ITEMS * p.team.size()) {
    Inputs inputs[ITEMS];
    int counts[ITEMS];
    UNROLL for (int item = 0; item < ITEMS; item++) {
      Index position = first + item * p.team.size(), offsets[OPERANDS];
      UNROLL for (int i = 0; i < OPERANDS; i++) offsets[i] = base[i];
      Index coordinate = p.folded.locate(least(position, end - 1), offsets);
      int count = ACROSS ? GROUP : group_count(coordinate, p.length);
      inputs[item].load(p.operands, offsets, count);
      counts[item] = position < end ? count : 0;
    }
    UNROLL for (int item = 0; item < ITEMS; item++) {
      Index position = first + item * p.team.size();
      UNROLL for (int i = 0; i < GROUP; i++) {
        Rows none;
        Outputs unused;
        auto value = evaluate(inputs[item], i, i < counts[item], none, none, unused, fault);
        if (i < counts[item]) take(Fold(), states[i], value, ACROSS ? position : position * GROUP + i);
      }
    }
  }
  fault.report(p.faults, thread_number() * gridDim.y + blockIdx.y);

  UNROLL for (int i = RESULTS; i < GROUP; i++) states[0] = Fold::join(states[0], states[i]);
  UNROLL for (int i = 0; i < RESULTS; i++) states[i] = p.team.fold<Fold>(states[i]);
  if (number >= p.kept.size || p.team.member() != 0) return;
  UNROLL for (int i = 0; i < RESULTS; i++) {
    i64 place = number * RESULTS + i;
    if (gridDim.y == 1) ((Fold::Result*)p.out)[place] = Fold::result(states[i]);
    else ((Fold::State*)p.out)[blockIdx.y * p.kept.size * RESULTS + place] = states[i];
  }
}
