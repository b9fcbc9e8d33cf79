// Launches the elementwise skeletons with CUDA.
#pragma once

#include "ops/cuda/maps.h"
#include "ops/cuda/module.h"

namespace opperf {
namespace gpu {

inline constexpr int kBlockThreads = 256;

template <class Body>
__global__ void __launch_bounds__(kBlockThreads)
    run_body(const __grid_constant__ typename Body::Arguments arguments) {
  Body::run(arguments, int64_t{blockIdx.x} * kBlockThreads + threadIdx.x,
            int64_t{gridDim.x} * kBlockThreads);
}

struct CudaLauncher {
  static constexpr int64_t kNarrowLimit = UINT32_MAX;

  static void add(Registry& registry, Op op) { registry.attach_gpu(std::move(op)); }

  template <class Body>
  static void launch(Call& call, const typename Body::Arguments& arguments, int64_t items) {
    const int64_t blocks =
        std::min<int64_t>((items + kBlockThreads - 1) / kBlockThreads, INT32_MAX);
    run_body<Body><<<static_cast<unsigned>(blocks), kBlockThreads, 0,
                     static_cast<cudaStream_t>(call.stream)>>>(arguments);
    check(cudaGetLastError(), "launch a kernel");
  }
};

}  // namespace gpu

using Gpu = gpu::Maps<gpu::CudaLauncher>;

}  // namespace opperf
