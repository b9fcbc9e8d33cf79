// What the source files of the CUDA module share, on the host.
#pragma once

#include <cuda_runtime.h>

#include <mutex>

#include "runtime/gpu.h"
#include "runtime/registry.h"

namespace opperf::gpu {

/// Throws an `Error` that names the action and CUDA's reason, unless `status` is success.
void check(cudaError_t status, const char* action);

/// Of the GPU that is current, which in a kernel's host code is the call's.
int current_device();
const GpuFacts& facts();
inline cudaStream_t stream_of(const Call& call) { return static_cast<cudaStream_t>(call.stream); }

/// Hold it while using a library's handle. Each GPU has one handle for each library, and their
/// workspaces serve one call at a time.
std::unique_lock<std::recursive_mutex> lock_libraries();
/// Puts a library's version in a result's environment. Returns true, for a static initialiser.
bool add_library(const char* name, std::string (*version)());
/// Time that went into trying out algorithms, which is reported apart from a call's.
void note_tuning(double ns);

/// Lets a kernel report bad data, such as an index out of range, without the host waiting for it.
/// The next wait for the GPU throws the message.
struct Alarm {
  int* flag;
  int code;

  __device__ void raise() const { *flag = code; }
};

/// Messages are kept for good, so they must not vary with the data or the shapes.
Alarm make_alarm(const std::string& message);
/// Throws the message of an alarm that has gone off on the current GPU, once.
void throw_alarm();

/// Copies to the host and waits, which keeps the call out of CUDA graphs and is timed less exactly.
/// It is for a size that the data decides.
void read_back(Call& call, void* to, const void* from, int64_t bytes);

/// Gives a registered operator its kernels. Its declaration says `on_gpu()`.
void attach(Registry& registry, std::string_view name, Kernel forward, Kernel backward = nullptr);
bool add_attachments(void (*attach)(Registry&));

}  // namespace opperf::gpu

/// Opens a block that attaches GPU kernels when the module loads.
#define OPPERF_GPU_OPERATORS(registry) \
  OPPERF_REGISTRY_BLOCK(registry, ::opperf::gpu::add_attachments)
