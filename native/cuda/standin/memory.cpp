// Device memory. The host cannot read it, and it is garbage until written.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>

#include "standin.h"

// The rest of what a GPU reports is taken, as if by another program.
constexpr size_t TOTAL = 64ull << 30, AVAILABLE = 48ull << 30;
constexpr size_t ADDRESSES = 1ull << 39, PAGE = 4096, LARGEST_SCRAMBLED = 16 << 20;

struct Block {
  size_t bytes;
  int gpu;
  // Whether its stream has reached the allocation.
  bool ready;
};

struct Pool {
  int gpu;
  size_t used = 0, reserved = 0;
};

static char* const arena = (char*)mmap(nullptr, ADDRESSES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
static size_t arena_used;
static std::map<uintptr_t, Block> blocks;
static std::map<size_t, std::deque<uintptr_t>> spare_spans;
static std::map<uintptr_t, size_t> pinned;
static Pool* pools[2];

static size_t span_of(size_t bytes) { return (bytes / PAGE + 1) * PAGE; }

// Addresses come round again only slowly, so that a use after a free shows.
static uintptr_t add_block(size_t bytes, bool ready) {
  auto& spare = spare_spans[span_of(bytes)];
  uintptr_t address = uintptr_t(arena) + arena_used;
  if (spare.size() > (bytes < LARGEST_SCRAMBLED ? 32 : 0)) address = spare.front(), spare.pop_front();
  else arena_used += span_of(bytes);
  REQUIRE(arena != MAP_FAILED && arena_used <= ADDRESSES, "no addresses are left");
  blocks[address] = {bytes, current, ready};
  return address;
}

void with_memory(const std::function<void()>& work) {
  REQUIRE(mprotect(arena, arena_used, PROT_READ | PROT_WRITE) == 0, "cannot map device memory");
  work();
  mprotect(arena, arena_used, PROT_NONE);
}

bool is_device_address(uintptr_t address) { return address - uintptr_t(arena) < ADDRESSES; }

bool is_pinned(uintptr_t address, size_t bytes) {
  auto found = pinned.find(address);
  return found != pinned.end() && bytes <= found->second;
}

void check_range(uintptr_t address, size_t bytes) {
  auto after = blocks.upper_bound(address);
  REQUIRE(after != blocks.begin(), "%zu bytes at %#lx are in no allocation", bytes, address);
  auto& [start, block] = *--after;
  REQUIRE(address + bytes <= start + block.bytes, "%zu bytes at offset %lu are freed, or beyond %zu", bytes, address - start, block.bytes);
  REQUIRE(block.ready && block.gpu == working, "the memory is of another GPU, or not yet allocated in stream order");
}

extern "C" {

int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = TOTAL, 0; }

int cuMemPoolCreate(Pool** pool, const int* properties) {
  IN_CONTEXT;
  REQUIRE(properties[0] == 1 && properties[1] == 0 && properties[2] == 1 && properties[3] == current, "not a pool on this device");
  return *pool = pools[current] = new Pool{current}, 0;
}

int cuMemPoolSetAttribute(Pool*, int attribute, uint64_t*) {
  REQUIRE(attribute == 4, "not the release threshold");
  return 0;
}

int cuMemPoolGetAttribute(Pool* pool, int attribute, uint64_t* value) {
  IN_CONTEXT;
  REQUIRE(attribute == 5, "not the reserved memory");
  return *value = pool->reserved, 0;
}

int cuMemPoolTrimTo(Pool* pool, size_t) {
  IN_CONTEXT;
  return pool->reserved = pool->used, 0;
}

int cuMemAllocFromPoolAsync(uintptr_t* address, size_t bytes, Pool* pool, Stream* stream) {
  IN_CONTEXT;
  REQUIRE(bytes > 0 && pool->gpu == current, "an empty allocation, or another GPU's pool");
  if (pool->used + bytes > AVAILABLE) return 2;
  pool->reserved = std::max(pool->reserved, pool->used += bytes);
  enqueue(stream, [=, start = *address = add_block(bytes, false)] {
    blocks[start].ready = true;
    memset((void*)start, 0xA5, std::min(bytes, LARGEST_SCRAMBLED));
  });
  return 0;
}

int cuMemFreeAsync(uintptr_t address, Stream* stream) {
  IN_CONTEXT;
  enqueue(stream, [=] {
    REQUIRE(blocks.count(address), "a second free");
    size_t bytes = blocks[address].bytes;
    check_range(address, bytes);
    pools[working]->used -= bytes;
    if (bytes > PAGE) madvise((void*)address, span_of(bytes), MADV_DONTNEED);
    blocks.erase(address);
    spare_spans[span_of(bytes)].push_back(address);
  });
  return 0;
}

int cuMemAlloc_v2(uintptr_t* address, size_t bytes) {
  IN_CONTEXT;
  return *address = add_block(bytes, true), 0;
}

int cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  IN_CONTEXT;
  *address = memset(malloc(bytes), 0xA5, bytes);
  if (flags & 2) pinned[uintptr_t(*address)] = bytes;
  return 0;
}

int cuMemHostGetDevicePointer_v2(uintptr_t* on_device, uintptr_t address, unsigned) {
  IN_CONTEXT;
  REQUIRE(is_pinned(address, 1), "the memory is not mapped");
  return *on_device = address, 0;
}

int cuMemsetD8Async(char* to, unsigned char value, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  return enqueue(stream, [=] { check_range(uintptr_t(to), bytes), memset(to, value, bytes); }), 0;
}

int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  REQUIRE(!is_device_address(uintptr_t(from)), "the source is not on the host");
  return enqueue(stream, [=] { check_range(uintptr_t(to), bytes), memcpy(to, from, bytes); }), 0;
}

int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
  IN_CONTEXT;
  REQUIRE(!is_device_address(uintptr_t(to)), "the target is not on the host");
  return enqueue(stream, [=] { check_range(uintptr_t(from), bytes), memcpy(to, from, bytes); }), 0;
}

}
