// Evaluates an expression at every position. A copy is the expression of one input.

// A start, read from device memory, that moves one operand along an axis.
struct Shift {
  const void* start;
  u32 bytes, is_signed;
  i64 last, stride;

  INLINE i64 offset() const {
    u64 bits = bytes == 1 ? *(const u8*)start : bytes == 2 ? *(const u16*)start
             : bytes == 4 ? *(const u32*)start : *(const u64*)start;
    bool negative = is_signed && bits >> (8 * bytes - 1);
    return negative ? 0 : i64(least(bits, u64(last))) * stride;
  }
};

struct Params {
  FaultSlot faults;
  Operand operands[OPERANDS];
  i64 length;  // of the innermost axis, in elements
  Space<RANK, OPERANDS> groups;
#if SHIFTS
  Shift shifts[SHIFTS];
#endif
};

INLINE void run(const Params& p) {
  Index offsets[ITEMS][OPERANDS] = {}, size = Index(p.groups.size);
#if SHIFTS
  UNROLL for (int s = 0; s < SHIFTS; s++) {
    Index shift = Index(p.shifts[s].offset());
    UNROLL for (int item = 0; item < ITEMS; item++) offsets[item][SHIFTED] += shift;
  }
#endif
  Inputs inputs[ITEMS];
  int counts[ITEMS];
  UNROLL for (int item = 0; item < ITEMS; item++) {
    Index position = p.groups.position(item, ITEMS);
    int count = group_count(p.groups.locate(least(position, size - 1), offsets[item]), p.length);
    inputs[item].load(p.operands, offsets[item], count);
    counts[item] = position < size ? count : 0;
  }
  Fault fault;
  Rows none;
  UNROLL for (int item = 0; item < ITEMS; item++) {
    Outputs outputs;
    UNROLL for (int i = 0; i < GROUP; i++) evaluate(inputs[item], i, i < counts[item], none, none, outputs, fault);
    outputs.store(p.operands, offsets[item], counts[item], true);
  }
  fault.report(p.faults, thread_number());
}
