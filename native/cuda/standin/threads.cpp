// A block's threads as coroutines, and the checks that instrumented kernels call.

#include <setjmp.h>
#include <ucontext.h>

#include <cstring>

#include "standin.h"

constexpr size_t MAX_THREADS = 1024, STACK = 256 << 10;
// A vote is a shuffle from a lane past the last, which has a bit for each value that is not zero.
constexpr int BALLOT = 32;

enum State { READY, AT_BARRIER, AT_SHUFFLE, ENDED };

struct Thread {
  jmp_buf place;
  State state;
  unsigned value;
  int lane;
};

extern "C" {
struct Dim3 { unsigned x, y, z; } threadIdx, blockIdx, gridDim;
}

static Thread threads[MAX_THREADS];
// The kernel's parameters lie after the stacks.
alignas(16) static char own_memory[MAX_THREADS * STACK + 4096];
static char* const parameter_space = own_memory + MAX_THREADS * STACK;
static jmp_buf scheduler;
static const Kernel* launched;

static void wait_in(State state) {
  threads[threadIdx.x].state = state;
  if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static unsigned shuffle(unsigned mask, unsigned value, int lane) {
  REQUIRE(mask == ~0u, "only part of a warp is named");
  Thread& thread = threads[threadIdx.x];
  thread.value = value, thread.lane = lane;
  wait_in(AT_SHUFFLE);
  return thread.value;
}

static void thread_main() {
  for (;;) wait_in(ENDED), launched->enter(parameter_space);
}

static void resume(unsigned thread) {
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) _longjmp(threads[thread].place, 1);
}

static void create_thread(unsigned thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = own_memory + thread * STACK, .ss_flags = 0, .ss_size = STACK};
  makecontext(&context, thread_main, 0);
  threadIdx.x = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

// Runs a warp as far as it can go without the others.
static State run_warp(Thread* warp, unsigned flip) {
  for (;;) {
    for (unsigned lane = 0; lane < 32; lane++) resume(warp - threads + (lane ^ (flip & 31)));
    unsigned values[BALLOT + 1] = {};
    for (int lane = 0; lane < 32; lane++) {
      REQUIRE(warp[lane].state == warp[0].state, "only part of a warp reached a shuffle or barrier");
      values[lane] = warp[lane].value;
      values[BALLOT] |= unsigned(values[lane] != 0) << lane;
    }
    if (warp[0].state != AT_SHUFFLE) return warp[0].state;
    for (int lane = 0; lane < 32; lane++) warp[lane].value = values[warp[lane].lane];
  }
}

// Blocks and threads run backwards or forwards by a fixed pseudo-random choice, so that a kernel
// that depends on their order gets wrong answers.
void run_grid(const Kernel& kernel, unsigned columns, unsigned rows, unsigned size, const std::string& parameters) {
  static unsigned created, seed;
  for (; created < size; created++) create_thread(created);
  auto flip = [] { return (seed = seed * 1664525 + 1013904223) >> 31 ? ~0u : 0u; };
  launched = &kernel;
  memcpy(parameter_space, parameters.data(), parameters.size());
  gridDim = {columns, rows, 1};
  size_t count = size_t(columns) * rows, backwards = flip();
  for (size_t i = 0; i < count; i++) {
    size_t block = backwards ? count - 1 - i : i;
    blockIdx = {unsigned(block % columns), unsigned(block / columns), 0};
    memset(kernel.shared, 0xA5, kernel.shared_end - kernel.shared);
    for (State reached = READY; reached != ENDED;) {
      for (unsigned order = flip(), first = 0; first < size; first += 32) {
        State state = run_warp(threads + (order ? size - 32 - first : first), order);
        REQUIRE(first == 0 || state == reached, "only part of a block reached a barrier");
        reached = state;
      }
    }
  }
}

static void check_access(uintptr_t address, size_t bytes, size_t alignment) {
  if (address - uintptr_t(own_memory) < sizeof own_memory) return;
  REQUIRE(address % alignment == 0, "%zu bytes at %#lx are misaligned", bytes, address);
  if (is_device_address(address)) return check_range(address, bytes);
  bool shared = (char*)address >= launched->shared && (char*)address + bytes <= launched->shared_end;
  bool built_in = false;
  for (Dim3* variable : {&threadIdx, &blockIdx, &gridDim}) built_in |= address - uintptr_t(variable) < sizeof(Dim3);
  REQUIRE(shared || built_in || is_pinned(address, bytes), "%zu bytes at %#lx are not the GPU's", bytes, address);
}

extern "C" {

void __syncthreads() { wait_in(AT_BARRIER); }

unsigned __shfl_sync(unsigned mask, unsigned value, int lane) {
  REQUIRE(lane >= 0 && lane < 32, "a shuffle from lane %d", lane);
  return shuffle(mask, value, lane);
}

unsigned __ballot_sync(unsigned mask, bool vote) { return shuffle(mask, vote, BALLOT); }

#define ACCESSES(bytes) \
  void __asan_load##bytes##_noabort(uintptr_t address) { check_access(address, bytes, bytes); } \
  void __asan_store##bytes##_noabort(uintptr_t address) { check_access(address, bytes, bytes); }

ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __asan_loadN_noabort(uintptr_t address, size_t bytes) { check_access(address, bytes, 1); }
void __asan_storeN_noabort(uintptr_t address, size_t bytes) { check_access(address, bytes, 1); }
void __asan_handle_no_return() {}

struct Location { const char* file; unsigned line; };

#define UNDEFINED(what) \
  void __ubsan_handle_##what(const Location* at) { REQUIRE(false, #what " at line %u", at->line); }

UNDEFINED(add_overflow) UNDEFINED(sub_overflow) UNDEFINED(mul_overflow) UNDEFINED(negate_overflow)
UNDEFINED(divrem_overflow) UNDEFINED(shift_out_of_bounds) UNDEFINED(out_of_bounds) UNDEFINED(float_cast_overflow)

}
