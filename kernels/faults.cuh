// How a kernel reports a bad value without harming the context.

// Where one launch's earliest fault goes. Each word starts as all ones.
struct FaultSlot {
  u64* words;
  u32* raised;  // in host memory
};

// One thread's first fault.
struct Fault {
  int site = -1;
  u64 value = 0;

  INLINE void note(bool bad, int where, u64 culprit) {
    if (bad && site < 0) site = where, value = culprit;
  }

  // Every word leads with `order`, so the same thread wins all three.
  INLINE void report(const FaultSlot& slot, u64 order) const {
    if (site < 0) return;
    atomicMin(slot.words, order << 32 | u32(site));
    atomicMin(slot.words + 1, order << 32 | u32(value));
    atomicMin(slot.words + 2, order << 32 | value >> 32);
    *slot.raised = 1;
  }
};
