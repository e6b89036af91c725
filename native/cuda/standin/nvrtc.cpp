// Compiles a kernel with the host's compiler, with every memory access and overflow checked.
//
// If TENREC_TEST_NVRTC names the real library, that must first compile the same source, with the
// same options and no warning, for sm_80 and sm_90.

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include "standin.h"

struct Program {
  std::string source, name, log, cubin;
};

static const char* real_nvrtc() {
  const char* path = getenv("TENREC_TEST_NVRTC");
  return path && *path ? path : nullptr;
}

template <class... Args> static int call_real(const char* function, Args... args) {
  static void* library = dlopen(real_nvrtc(), RTLD_NOW);
  REQUIRE(library, "cannot load %s", real_nvrtc());
  return ((int (*)(Args...))dlsym(library, function))(args...);
}

static bool compiles_for_gpu(Program& program, std::vector<const char*> options, const char* target) {
  for (auto& option : options) {
    if (!strncmp(option, "--gpu-architecture=sm_", 22)) option = target;
  }
  void* real;
  size_t log_bytes = 0, cubin_bytes = 0;
  call_real("nvrtcCreateProgram", &real, program.source.c_str(), program.name.c_str(), 0, nullptr, nullptr);
  int status = call_real("nvrtcCompileProgram", real, int(options.size()), options.data());
  call_real("nvrtcGetProgramLogSize", real, &log_bytes);
  program.log.resize(log_bytes);
  call_real("nvrtcGetProgramLog", real, program.log.data());
  call_real("nvrtcGetCUBINSize", real, &cubin_bytes);
  call_real("nvrtcDestroyProgram", &real);
  return status == 0 && log_bytes <= 1 && cubin_bytes > 0;
}

static std::string take_file(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  unlink(path.c_str());
  return contents.str();
}

// The BEAM ignores SIGCHLD, which hides a child's status, so success is judged by the output.
static bool compiles_for_host(Program& program) {
  std::string path = HOME "/kernel-XXXXXX";
  close(mkstemp(path.data()));
  int threads = atoi(program.source.c_str() + program.source.rfind("__launch_bounds__(") + strlen("__launch_bounds__("));
  std::ofstream(path) << program.source << "EXPORT(" << program.name << ", " << threads << ")\n";
  std::string output = path + ".so", log = path + ".log";
  const char* command[] = {
      "c++", "-x", "c++", path.c_str(), "-o", output.c_str(), "-include", HOME "/device.h", "-std=c++17", "-w", "-pipe",
      "-shared", "-nostdlib", "-fPIC", "-fvisibility=hidden", "-fno-gnu-unique", "-fno-exceptions", "-fno-stack-protector",
      "-fno-asynchronous-unwind-tables", "-ffp-contract=off", "-s", "-Wl,-Bsymbolic",
      "-fsanitize=kernel-address,signed-integer-overflow,integer-divide-by-zero,shift-exponent,bounds,float-cast-overflow",
      "--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0",
      "-x", "none", HOME "/libcuda.so", nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 2, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child;
  REQUIRE(posix_spawnp(&child, "c++", &actions, nullptr, (char**)command, environ) == 0, "cannot run c++");
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {}
  posix_spawn_file_actions_destroy(&actions);
  unlink(path.c_str());
  program.log = take_file(log);
  std::string library = take_file(output);
  size_t bytes = library.size();
  program.cubin = std::string((char*)&bytes, sizeof bytes) + library;
  return bytes > 0;
}

extern "C" {

// The version is part of the key of Tenrec's cache. No real NVRTC has these, and they keep apart
// the kernels of other builds of the stand-in, and those that the real NVRTC has not seen.
int nvrtcVersion(int* major, int* minor) {
  *major = 12;
  *minor = 1000 + std::hash<std::string>()(HOME + std::string(real_nvrtc() ?: "")) % 1000000000;
  return 0;
}

const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR_COMPILATION"; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 2, 0; }
int nvrtcGetSupportedArchs(int* targets) { return targets[0] = 80, targets[1] = 90, 0; }

int nvrtcCreateProgram(Program** program, const char* source, const char* name, int, const char**, const char**) {
  return *program = new Program{source, name}, 0;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
  for (const char* target : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    if (real_nvrtc() && !compiles_for_gpu(*program, {options, options + count}, target)) return 6;
  }
  return compiles_for_host(*program) ? 0 : 6;
}

int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* bytes) { return *bytes = program->log.size() + 1, 0; }
int nvrtcGetProgramLog(Program* program, char* log) { return strcpy(log, program->log.c_str()), 0; }
int nvrtcGetCUBINSize(Program* program, size_t* bytes) { return *bytes = program->cubin.size(), 0; }
int nvrtcGetCUBIN(Program* program, char* cubin) { return memcpy(cubin, program->cubin.data(), program->cubin.size()), 0; }

}
