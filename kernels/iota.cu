// 0, 1, 2... into a new array, 16 bytes to a thread. Buffers are padded to that.

typedef TYPE::Stored T;
constexpr int GROUP = 16 / sizeof(T);

struct Params {
  Pack<T, GROUP>* out;
  u64 groups;
};

INLINE void run(const Params& p) {
  u64 group = thread_number();
  Pack<T, GROUP> numbers;
  UNROLL for (int i = 0; i < GROUP; i++) numbers.at[i] = T(group * GROUP + i);
  if (group < p.groups) p.out[group] = numbers;
}
