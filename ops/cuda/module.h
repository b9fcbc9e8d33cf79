// What the source files of the CUDA module share.
#pragma once

#include <cuda_runtime.h>

#include "runtime/registry.h"

namespace opperf::gpu {

/// Throws an `Error` that names the action and CUDA's reason, unless `status` is success.
void check(cudaError_t status, const char* action);

bool add_attachments(void (*attach)(Registry&));

}  // namespace opperf::gpu

/// Opens a block that attaches GPU kernels when the module loads. One per file.
#define OPPERF_GPU_OPERATORS(registry)                \
  static void attach_kernels(::opperf::Registry&);    \
  [[maybe_unused]] static const bool kKernelsAdded =  \
      ::opperf::gpu::add_attachments(attach_kernels); \
  static void attach_kernels(::opperf::Registry&(registry))
