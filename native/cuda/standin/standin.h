// A stand-in for the CUDA driver, NVRTC and cuBLAS, for tests alone. It runs kernels on the CPU and
// aborts on anything that a GPU would refuse or get wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>

#define REQUIRE(condition, ...) \
  do { \
    if (!(condition)) { \
      fprintf(stderr, "CUDA stand-in: " __VA_ARGS__); \
      fprintf(stderr, " (%s, in %s)\n", #condition, running ? running : __func__); \
      abort(); \
    } \
  } while (0)

// Starts a function of the libraries that needs a current context.
#define IN_CONTEXT \
  std::lock_guard<std::mutex> guard(everything); \
  REQUIRE(current >= 0, "the thread has no context")

inline std::mutex everything;
// The calling thread's GPU, and the GPU and kernel whose work is being done.
inline thread_local int current = -1;
inline int working = -1;
inline const char* running;

struct Stream;
// Work runs as late as possible, so that any missing wait shows.
void enqueue(Stream* stream, std::function<void()> work);

struct Function;
// The start of the driver's description of a launch.
struct KernelNode {
  Function* function;
  unsigned x, y, z, threads, block_y, block_z, dynamic_shared;
  void **list, **extra;
};
// Checks a launch and copies its parameters.
std::function<void()> prepare_launch(const KernelNode& node);

// Device memory is unreadable except during `work`.
void with_memory(const std::function<void()>& work);
// Aborts unless the bytes lie in one live allocation of the GPU at work.
void check_range(uintptr_t address, size_t bytes);
bool is_device_address(uintptr_t address);
bool is_pinned(uintptr_t address, size_t bytes);

// As `EXPORT` in device.h makes it.
struct Kernel {
  void (*enter)(const void*);
  size_t parameter_bytes, max_threads;
  char *shared, *shared_end;
};

void run_grid(const Kernel& kernel, unsigned columns, unsigned rows, unsigned threads, const std::string& parameters);

extern "C" float half_to_f32(unsigned short bits);
extern "C" unsigned short f32_to_half(float x);
