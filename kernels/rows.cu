// Evaluates an expression that folds along rows. A team takes a row and goes over it once for each
// of PASSES rounds of folds, then once more to write. A RESIDENT row is read only once, into
// registers, and the compiler then shares the terms that passes have in common. The inputs in the
// bits of LATE are the same for all rows and are read again for the last pass, which frees registers.

struct Params {
  FaultSlot faults;
  Operand operands[OPERANDS];
  i64 length;
  Team team;
  i64 steps[OPERANDS];  // between groups
  Space<RANK, OPERANDS> rows;
};

// The groups that one thread holds at a time.
struct Stretch {
  Inputs inputs[ITEMS];
  Index offsets[ITEMS][OPERANDS];
  int counts[ITEMS];

  INLINE void load(const Params& p, const Index (&row)[OPERANDS], Index first, Index groups, bool active, u32 which) {
    UNROLL for (int item = 0; item < ITEMS; item++) {
      Index wanted = first + item * p.team.size(), group = least(wanted, groups - 1);
      UNROLL for (int i = 0; i < OPERANDS; i++) offsets[item][i] = row[i] + group * Index(p.steps[i]);
      int count = group_count(group, p.length);
      inputs[item].load(p.operands, offsets[item], count, which);
      counts[item] = active && wanted < groups ? count : 0;
    }
  }
};

template <int PASS>
INLINE void go_over(const Params& p, const Index (&row)[OPERANDS], bool active, Stretch& stretch, Rows& folded) {
  Index groups = (Index(p.length) + GROUP - 1) / GROUP, first = p.team.member();
  Rows totals;
  Fault fault;
  do {
    if (!RESIDENT || PASS == 0) stretch.load(p, row, first, groups, active, ~0u);
    else if (PASS == PASSES && LATE) stretch.load(p, row, first, groups, active, LATE);
    // Folding a stretch by itself first keeps long float sums accurate.
    Rows partial;
    UNROLL for (int item = 0; item < ITEMS; item++) {
      Outputs outputs;
      UNROLL for (int i = 0; i < GROUP; i++) {
        Rows addends;
        bool exists = i < stretch.counts[item];
        evaluate(stretch.inputs[item], i, exists, folded, addends, outputs, fault);
#define TAKE(term, Fold, pass) if (pass == PASS) partial.r##term = Fold::join(partial.r##term, exists ? addends.r##term : Fold::identity());
        ROWS(TAKE)
      }
      if (PASS == PASSES) outputs.store(p.operands, stretch.offsets[item], stretch.counts[item], first == 0 && item == 0);
    }
#define GATHER(term, Fold, pass) if (pass == PASS) totals.r##term = RESIDENT ? partial.r##term : Fold::join(totals.r##term, partial.r##term);
    ROWS(GATHER)
    first += ITEMS * p.team.size();
  } while (!RESIDENT && first < groups);

  if constexpr (PASS < PASSES) {
#define FINISH(term, Fold, pass) if (pass == PASS) folded.r##term = p.team.fold<Fold>(totals.r##term);
    ROWS(FINISH)
    go_over<PASS + 1>(p, row, active, stretch, folded);
  } else {
    fault.report(p.faults, thread_number());
  }
}

INLINE void run(const Params& p) {
  i64 number = p.team.number();
  Index row[OPERANDS] = {};
  p.rows.locate(Index(least(number, p.rows.size - 1)), row);
  Stretch stretch;
  Rows folded;
  go_over<0>(p, row, number < p.rows.size, stretch, folded);
}
