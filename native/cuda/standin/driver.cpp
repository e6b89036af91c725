// Devices, streams, events and launches.

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <vector>

#include "standin.h"

constexpr int GPUS = 2;

struct Stream {
  int gpu;
  std::deque<std::function<void()>> waiting;
  size_t done = 0;

  size_t tail() const { return done + waiting.size(); }

  void run_until(size_t point) {
    while (done < point) {
      auto work = std::move(waiting.front());
      waiting.pop_front();
      working = gpu;
      work();
      done++;
    }
  }

  void finish(size_t point) {
    if (done < point) with_memory([&] { run_until(point); });
  }
};

struct Event {
  int gpu;
  Stream* stream = nullptr;
  size_t point = 0;
};

struct Function {
  int gpu;
  std::string name;
  const Kernel* kernel;
};

struct Module {
  int gpu;
  void* library;
};

static std::vector<Stream*> streams;
static bool started;

void enqueue(Stream* stream, std::function<void()> work) {
  REQUIRE(stream && stream->gpu == current, "the stream is of another context");
  stream->waiting.push_back(std::move(work));
  // A real queue has a limit too, and memory is only freed as work runs.
  if (stream->waiting.size() > 1024) stream->finish(stream->tail());
}

extern "C" {

int cuInit(unsigned) { return started = true, 0; }
int cuDriverGetVersion(int* version) { return *version = 12030, 0; }
int cuGetErrorString(int status, const char** text) { return *text = status == 2 ? "out of memory" : nullptr, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int length, int) { return snprintf(name, length, "CPU stand-in"), 0; }

int cuDeviceGetCount(int* count) {
  REQUIRE(started, "the driver is not initialised");
  return *count = GPUS, 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { MULTIPROCESSORS = 16, CACHE = 38, MAJOR = 75, MINOR = 76, POOLS = 115 };
  if (attribute == CACHE) return *value = 64 << 10, 0;
  REQUIRE(attribute == MULTIPROCESSORS || attribute == MAJOR || attribute == MINOR || attribute == POOLS, "attribute %d", attribute);
  return *value = attribute == MULTIPROCESSORS ? 4 : attribute == MAJOR ? 9 - device : attribute == POOLS, 0;
}

int cuDevicePrimaryCtxRetain(intptr_t* context, int device) {
  REQUIRE(device >= 0 && device < GPUS, "no such device");
  return *context = device + 1, 0;
}

int cuCtxSetCurrent(intptr_t context) { return current = context - 1, 0; }

int cuCtxSynchronize() {
  IN_CONTEXT;
  for (Stream* stream : streams) {
    if (stream->gpu == current) stream->finish(stream->tail());
  }
  return 0;
}

int cuStreamCreate(Stream** stream, unsigned) {
  IN_CONTEXT;
  return streams.push_back(*stream = new Stream{current}), 0;
}

int cuStreamSynchronize(Stream* stream) {
  IN_CONTEXT;
  REQUIRE(stream->gpu == current, "the stream is of another context");
  return stream->finish(stream->tail()), 0;
}

int cuEventCreate(Event** event, unsigned) {
  IN_CONTEXT;
  return *event = new Event{current}, 0;
}

int cuEventRecord(Event* event, Stream* stream) {
  IN_CONTEXT;
  REQUIRE(event->gpu == current && stream->gpu == current, "the event or stream is of another context");
  return *event = {current, stream, stream->tail()}, 0;
}

int cuEventSynchronize(Event* event) {
  IN_CONTEXT;
  if (event->stream) event->stream->finish(event->point);
  return 0;
}

// Work that was waiting is not ready, and is done by the time anyone asks again.
int cuEventQuery(Event* event) {
  IN_CONTEXT;
  if (!event->stream || event->stream->done >= event->point) return 0;
  return event->stream->finish(event->point), 600;
}

int cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  IN_CONTEXT;
  REQUIRE(event->stream, "the event was never recorded");
  return enqueue(stream, [at = *event] { at.stream->run_until(at.point); }), 0;
}

// The stand-in's cubin is a length and then a shared library.
int cuModuleLoadData(Module** module, const char* image) {
  IN_CONTEXT;
  size_t bytes;
  memcpy(&bytes, image, sizeof bytes);
  // The loader knows a library by its path, so no path may be used twice.
  static int loaded;
  std::string path = HOME "/module-" + std::to_string(loaded++) + "-XXXXXX";
  int file = mkstemp(path.data());
  REQUIRE(write(file, image + sizeof bytes, bytes) == ssize_t(bytes), "cannot write %s", path.c_str());
  close(file);
  *module = new Module{current, dlopen(path.c_str(), RTLD_NOW)};
  unlink(path.c_str());
  REQUIRE((*module)->library, "%s", dlerror());
  return 0;
}

int cuModuleGetFunction(Function** function, Module* module, const char* name) {
  IN_CONTEXT;
  auto* kernel = (const Kernel*)dlsym(module->library, (std::string("standin_") + name).c_str());
  REQUIRE(kernel && module->gpu == current, "no kernel %s in this context", name);
  return *function = new Function{current, name, kernel}, 0;
}

}

std::function<void()> prepare_launch(const KernelNode& node) {
  auto [function, x, y, z, threads, block_y, block_z, dynamic_shared, list, extra] = node;
  const Kernel& kernel = *function->kernel;
  const char* name = function->name.c_str();
  REQUIRE(function->gpu == current, "%s is of another context", name);
  REQUIRE(x >= 1 && x <= 0x7FFFFFFF && y >= 1 && y <= 65535 && z == 1, "%s has a grid of %u by %u", name, x, y);
  REQUIRE(threads == kernel.max_threads && threads <= 1024 && block_y == 1 && block_z == 1, "%s has %u threads", name, threads);
  REQUIRE(kernel.shared_end - kernel.shared + dynamic_shared <= 48 << 10, "%s has too much shared memory", name);
  REQUIRE(!list && extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4], "%s has malformed parameters", name);
  size_t bytes = *(size_t*)extra[3];
  REQUIRE(bytes == kernel.parameter_bytes && bytes <= 4096, "%s takes %zu bytes and got %zu", name, kernel.parameter_bytes, bytes);
  return [x = x, y = y, threads = threads, name, &kernel, parameters = std::string((char*)extra[1], bytes)] {
    running = name;
    run_grid(kernel, x, y, threads, parameters);
    running = nullptr;
  };
}

struct LaunchConfig {
  unsigned x, y, z, threads, block_y, block_z, dynamic_shared;
  Stream* stream;
};

// A kernel that may overlap the one ahead of it waits for that, so here it simply runs after it.
extern "C" int cuLaunchKernelEx(const LaunchConfig* config, Function* function, void** list, void** extra) {
  IN_CONTEXT;
  auto [x, y, z, threads, block_y, block_z, dynamic_shared, stream] = *config;
  return enqueue(stream, prepare_launch({function, x, y, z, threads, block_y, block_z, dynamic_shared, list, extra})), 0;
}
