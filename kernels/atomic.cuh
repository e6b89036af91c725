// Adding to an element that other threads add to as well.

// Replaces a word by `change` of it.
template <class Change> INLINE void update_word(u32* word, Change change) {
  u32 seen = *(volatile u32*)word, expected;
  do {
    expected = seen;
    if (change(expected) == expected) return;
    seen = atomicCAS(word, expected, change(expected));
  } while (seen != expected);
}

template <class T> INLINE void atomic_add(T* target, T addend) {
  if constexpr (is_complex<T>) {
    atomic_add(&target->re, addend.re);
    atomic_add(&target->im, addend.im);
  } else if constexpr (same<T, f32>) {
    // The instruction flushes subnormal numbers to zero. That cannot change a sum with an addend this large.
    if (fabsf(addend) < 1e-30f) update_word((u32*)target, [=](u32 old) { return bits_as<u32>(bits_as<f32>(old) + addend); });
    else atomicAdd(target, addend);
  } else if constexpr (same<T, f64>) {
    atomicAdd(target, addend);
  } else if constexpr (sizeof(T) >= 4) {
    atomicAdd((Unsigned<T>*)target, Unsigned<T>(addend));
  } else {
    u32 shift = u64(target) % 4 * 8, mask = ((1u << 8 * sizeof(T)) - 1) << shift;
    update_word((u32*)(u64(target) & ~3ull), [=](u32 old) { return (old & ~mask) | ((old + (u32(addend) << shift)) & mask); });
  }
}
