#pragma once

#include "ops/cuda/module.h"

namespace opperf::gpu {

/// Host memory that kernels reach at the same address.
struct Signals {
  int alarm;
  int hold_released;
  int hold_expired;
  double clock_mhz;
};

/// What the module keeps for a GPU, for good.
struct DeviceState {
  GpuFacts facts;
  cudaStream_t stream = nullptr;
  Signals* signals = nullptr;
  void* filler = nullptr;  ///< what takes the place of the tensors in L2
};

/// Makes the GPU current.
DeviceState& select_device(int index);

class CudaBackend : public GpuBackend {
 public:
  // module.cu
  std::map<std::string, std::string> library_versions() override;
  double take_tuning_ns() override;

  // devices.cu
  int device_count() override;
  GpuFacts facts(int index) override;
  void* allocate(int index, int64_t bytes) override;
  void release(int index, void* data) override;
  void copy(int index, void* to, const void* from, int64_t bytes) override;
  void* activate(int index) override;
  void synchronize(int index) override;
  void synchronize_all(int index) override;
  std::unique_ptr<GpuGraph> record(int index, const std::function<void()>& enqueue) override;

  // timing.cu
  GpuSpan time(int index, const std::function<void()>& enqueue, GpuTiming timing) override;
  void begin_range(const char* name) override;
  void end_range() override;

  // probes.cu
  void empty_cache(int index) override;
  double enqueue(int index, const GpuProbe& probe) override;

  // condition.cu
  GpuCondition condition(int index) override;
};

/// The GPU's own clock.
__device__ inline uint64_t device_ns() {
  uint64_t ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

}  // namespace opperf::gpu
