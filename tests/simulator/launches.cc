// The part of the CUDA runtime that registers and launches kernels.
#include <cxxabi.h>

#include <cstring>
#include <memory>
#include <mutex>

#include "tests/simulator/fatbin.h"
#include "tests/simulator/kernel.h"
#include "tests/simulator/status.h"
#include "tests/simulator/stream.h"

namespace opperf::simulator {
namespace {

struct Binary {
  void* wrapper;
  std::unique_ptr<Module> module;
};

struct RegisteredKernel {
  Binary* binary = nullptr;
  std::string name;
  std::unique_ptr<Kernel> kernel;
  size_t most_dynamic_bytes = 0;
};

struct Configuration {
  dim3 blocks;
  dim3 threads;
  size_t shared_bytes;
  cudaStream_t stream;
};

thread_local std::vector<Configuration> configurations;

std::map<const void*, RegisteredKernel>& entries() {
  static auto* const all = new std::map<const void*, RegisteredKernel>();
  return *all;
}

RegisteredKernel& decoded(const void* function) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  RegisteredKernel& entry = entries().at(function);
  Binary& binary = *entry.binary;
  if (!binary.module) binary.module = std::make_unique<Module>(ptx_of(binary.wrapper));
  if (!entry.kernel) {
    entry.kernel = std::make_unique<Kernel>(decode(*binary.module, entry.name));
    entry.most_dynamic_bytes = kPlainSharedBytes - entry.kernel->shared_bytes;
  }
  return entry;
}

std::string readable(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return std::string(text ? text.get() : name).substr(0, 240);
}

void require_valid(const RegisteredKernel& entry, const Configuration& c) {
  const uint64_t threads = uint64_t{c.threads.x} * c.threads.y * c.threads.z;
  if (threads == 0 || threads > static_cast<uint64_t>(entry.kernel->most_threads) ||
      c.threads.z > 64)
    fail("a block has ", threads, " threads");
  if (c.blocks.x - 1 >= INT32_MAX || c.blocks.y - 1 >= 65535 || c.blocks.z - 1 >= 65535)
    fail("the grid is ", c.blocks.x, "x", c.blocks.y, "x", c.blocks.z);
  if (c.shared_bytes > entry.most_dynamic_bytes)
    fail("a block asks for ", c.shared_bytes, " bytes of dynamic shared memory");
}

/// Turns what `action` throws into a status.
template <class Action>
cudaError_t guarded(const Action& action) {
  try {
    return noted(action());
  } catch (const std::exception& error) {
    return noted(cudaErrorInvalidValue, error.what());
  }
}

cudaError_t launch(const void* function, const Configuration& c, void** arguments) {
  return guarded([&] {
    const RegisteredKernel& entry = decoded(function);
    require_valid(entry, c);
    const Kernel& kernel = *entry.kernel;
    std::vector<char> parameters(kernel.parameter_bytes);
    for (const auto& [offset, bytes] : kernel.parameters)
      std::memcpy(&parameters[offset], *arguments++, bytes);
    const Grid grid{{c.blocks.x, c.blocks.y, c.blocks.z},
                    {c.threads.x, c.threads.y, c.threads.z},
                    c.shared_bytes};
    return enqueue(c.stream, [&kernel, grid, parameters] {
      try {
        execute(kernel, grid, parameters);
      } catch (const Error& error) {
        fail(error.what(), " of ", readable(kernel.name));
      }
    });
  });
}

}  // namespace
}  // namespace opperf::simulator

using namespace opperf::simulator;

// NOLINTBEGIN(bugprone-reserved-identifier): nvcc's code calls these names
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  return reinterpret_cast<void**>(new Binary{wrapper});
}
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}
char __cudaInitModule(void** /*binary*/) { return 1; }
void __cudaRegisterVar(void** /*binary*/, char* /*host*/, char* /*device*/, const char* /*name*/,
                       int /*is_extern*/, size_t /*bytes*/, int /*is_constant*/,
                       int /*is_global*/) {}

void __cudaRegisterFunction(void** binary, const char* function, char* /*device*/, const char* name,
                            int /*thread_limit*/, uint3* /*thread*/, uint3* /*block*/,
                            dim3* /*threads*/, dim3* /*blocks*/, int* /*warp_size*/) {
  entries()[function] = {reinterpret_cast<Binary*>(binary), name};
}

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({blocks, threads, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared_bytes,
                                       void* stream) {
  const Configuration last = configurations.back();
  configurations.pop_back();
  *blocks = last.blocks;
  *threads = last.threads;
  *shared_bytes = last.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = last.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* function) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 blocks, dim3 threads, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return launch(kernel, {blocks, threads, shared_bytes, stream}, arguments);
}
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return launch(function, {blocks, threads, shared_bytes, stream}, arguments);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* function,
                                void** arguments) {
  return launch(function, {c->gridDim, c->blockDim, c->dynamicSmemBytes, c->stream}, arguments);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return guarded([&] {
    const Kernel& kernel = *decoded(function).kernel;
    *attributes = {};
    attributes->sharedSizeBytes = kernel.shared_bytes;
    attributes->maxThreadsPerBlock = kernel.most_threads;
    attributes->ptxVersion = attributes->binaryVersion = 90;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return guarded([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    RegisteredKernel& entry = decoded(function);
    if (value + entry.kernel->shared_bytes > kMostSharedBytes)
      opperf::fail("a block cannot have ", value, " bytes of dynamic shared memory");
    entry.most_dynamic_bytes = value;
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*function*/,
                                                                   int threads,
                                                                   size_t /*shared_bytes*/,
                                                                   unsigned /*flags*/) {
  *blocks = 1024 / threads;
  return cudaSuccess;
}
}
