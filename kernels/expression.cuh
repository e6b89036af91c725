// The operands of a printed expression. A thread works on groups of GROUP neighbouring elements.
//
// INPUTS(X) and OUTPUTS(X) list each operand as X(number, type, access). ROWS(X) lists each fold
// along the row as X(term, fold, pass). TERMS is the body of `evaluate`.

enum Access {
  SCALAR,    // the value itself is the parameter
  REPEATED,  // the same element throughout a group
  PACKED,    // adjacent elements, and every group is aligned
  STRIDED,
};

// For a scalar, these are the value's bytes.
struct Operand {
  u64 address;
  i64 step;  // between the elements of a group
};

// One operand's part of a group, of which the first `count` elements exist.
template <class Type, Access ACCESS> struct Group {
  typedef typename Type::Stored Stored;
  static constexpr int HELD = ACCESS == SCALAR || ACCESS == REPEATED ? 1 : GROUP;
  typedef Pack<Stored, HELD> Elements;
  Elements elements;

  INLINE typename Type::Lane get(int i) const { return Type::load(elements.at[i % HELD]); }
  INLINE void set(int i, typename Type::Lane value) { if (i < HELD) elements.at[i] = Type::store(value); }

  // Free of branches, so that many loads are in flight. Buffers are padded to 16 bytes, which
  // lets a short packed group be read whole.
  INLINE void load(const Operand& operand, Index offset, int count) {
    if constexpr (ACCESS == SCALAR) {
      elements.at[0] = bits_as<Stored>(operand);
    } else if constexpr (ACCESS == STRIDED) {
      const Stored* first = (const Stored*)operand.address + offset;
      UNROLL for (int i = 0; i < GROUP; i++) elements.at[i] = first[(i < count ? i : 0) * Index(operand.step)];
    } else {
      elements = *(const Elements*)((const Stored*)operand.address + offset);
    }
  }

  // Only an output with groups of one element is strided.
  INLINE void store(const Operand& operand, Index offset, int count) const {
    Stored* first = (Stored*)operand.address + offset;
    if (count >= HELD) {
      *(Elements*)first = elements;
    } else {
      UNROLL for (int i = 0; i < HELD - 1; i++) if (i < count) first[i] = elements.at[i];
    }
  }
};

#define DECLARE(number, Type, access) Group<Type, access> v##number;

struct Inputs {
  INPUTS(DECLARE)

  // Loads those whose bits are set in `which`. The last bit stands for all later ones too.
  INLINE void load(const Operand (&operands)[OPERANDS], const Index* offsets, int count, u32 which = ~0u) {
#define LOAD(number, Type, access) if (which >> least(number, 31) & 1) v##number.load(operands[number], offsets[number], count);
    INPUTS(LOAD)
  }
};

struct Outputs {
  OUTPUTS(DECLARE)

  // A repeated output has one element for the whole row, which the `leading` group writes.
  INLINE void store(const Operand (&operands)[OPERANDS], const Index* offsets, int count, bool leading) const {
#define STORE(number, Type, access) if (access != REPEATED || leading) v##number.store(operands[number], offsets[number], count);
    OUTPUTS(STORE)
  }
};

// A value for each fold along the row.
struct Rows {
#define DECLARE_ROW(term, Fold, pass) Fold::State r##term = Fold::identity();
  ROWS(DECLARE_ROW)
};

// Evaluates element `i` of a group, given the `folded` rows, and puts what it adds to each fold in
// `addends`. Returns the first output. The compiler drops whatever a caller does not use.
INLINE RESULT::Lane evaluate(const Inputs& in, int i, bool exists, const Rows& folded, Rows& addends, Outputs& out, Fault& fault) {
  TERMS
}

// How many elements the group at `coordinate` has, of an axis with `length` elements.
INLINE int group_count(Index coordinate, i64 length) {
  return GROUP == 1 ? 1 : int(least(Index(GROUP), Index(length) - coordinate * GROUP));
}
