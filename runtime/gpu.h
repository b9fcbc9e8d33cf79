// The runtime's view of the CUDA module, which is loaded when a GPU is first used.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "runtime/device.h"

namespace opperf {

class Registry;

/// Each GPU has one stream, which orders kernels, copies and the reuse of pooled memory.
/// Failures are thrown as `Error`.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;

  /// Throws, with the driver's reason, if there is no usable GPU.
  virtual int device_count() = 0;
  virtual std::string device_name(int index) = 0;
  virtual std::string runtime_version() = 0;

  /// Returns null if memory is short.
  virtual void* allocate(int index, int64_t bytes) = 0;
  virtual void release(int index, void* data) = 0;
  /// Copies from or to any memory after the stream's earlier work, and waits for the copy.
  virtual void copy(int index, void* to, const void* from, int64_t bytes) = 0;

  /// Makes the GPU current on this thread and returns its stream.
  virtual void* activate(int index) = 0;
  virtual void synchronize(int index) = 0;
  /// The device time between events recorded before and after `enqueue`.
  virtual double elapsed_ns(int index, const std::function<void()>& enqueue) = 0;
};

/// The module's entry point, `opperf_cuda_module`: attaches its kernels and returns the backend.
using GpuModuleEntry = GpuBackend* (*)(Registry*);

/// Loads the module, which needs no GPU. Throws if this build has none.
GpuBackend& gpu_backend();

/// Puts another backend in the module's place, so that code around the kernels can be tested
/// without a GPU. It must come before the first use of one.
void replace_gpu_backend(GpuBackend& backend);

/// Throws an `Error` that gives the reason if `device` cannot be used.
void require_device(Device device);

}  // namespace opperf
