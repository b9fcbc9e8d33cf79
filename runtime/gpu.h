// The runtime's view of the CUDA module, which is loaded when a GPU is first used.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/dtype.h"

namespace opperf {

class Registry;

struct GpuFacts {
  std::string name;
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t cache_bytes = 0;   ///< of L2
  int64_t shared_bytes = 0;  ///< the most that a block can ask for
  int generation = 0;        ///< the compute capability: 90 for 9.0
  double rated_mhz = 0;
};

/// What the driver says of the GPU at this moment, as far as it does.
struct GpuCondition {
  std::optional<double> memory_mhz;
  std::optional<std::vector<std::string>> throttled_by;  ///< such as `power`
};

/// Queued work between two events.
struct GpuSpan {
  double device_ns = 0;
  double launch_ns = 0;  ///< what the host took to queue it
  /// The hold ended by itself, since the host was still queuing or was waiting for the GPU.
  bool hold_expired = false;
  double clock_mhz = 0;  ///< of the multiprocessors just afterwards, if it was asked for
};

struct GpuTiming {
  /// If positive, a kernel keeps the stream busy until the work is queued, but no longer than this.
  double hold_ns = 0;
  bool reads_clock = false;
};

/// Work of a known size, to measure the GPU and to check its timers.
struct GpuProbe {
  enum class Kind : uint8_t { empty, spin, read, copy, multiply_add, product };
  Kind kind = Kind::empty;
  /// Nanoseconds, bytes of `memory`, rounds, or the side of three square matrices in `memory`.
  int64_t size = 0;
  DType dtype = DType::float32;
  void* memory = nullptr;
};

/// Recorded work, which can be queued again as a whole.
class GpuGraph {
 public:
  virtual ~GpuGraph() = default;
  virtual void launch() = 0;
};

/// Each GPU has one stream, which orders kernels, copies and the reuse of pooled memory.
/// Failures are thrown as `Error`.
class GpuBackend {
 public:
  virtual ~GpuBackend() = default;

  /// Throws, with the driver's reason, if there is no usable GPU.
  virtual int device_count() = 0;
  virtual GpuFacts facts(int index) = 0;
  virtual GpuCondition condition(int index) = 0;
  virtual std::map<std::string, std::string> library_versions() = 0;

  /// Returns null if memory is short.
  virtual void* allocate(int index, int64_t bytes) = 0;
  virtual void release(int index, void* data) = 0;
  /// Copies from or to any memory after the stream's earlier work, and waits for the copy.
  virtual void copy(int index, void* to, const void* from, int64_t bytes) = 0;

  /// Makes the GPU current on this thread and returns its stream.
  virtual void* activate(int index) = 0;
  /// Also throws what a kernel has reported since the last wait.
  virtual void synchronize(int index) = 0;
  /// As `synchronize`, and waits for the streams that other code has made too.
  virtual void synchronize_all(int index) { synchronize(index); }
  /// Records what `enqueue` queues on this thread, and runs none of it. Returns null if it cannot
  /// be recorded, as when it waits for the GPU.
  virtual std::unique_ptr<GpuGraph> record(int index, const std::function<void()>& enqueue) = 0;

  /// Waits for the work.
  virtual GpuSpan time(int index, const std::function<void()>& enqueue, GpuTiming timing) = 0;
  /// Queues work that leaves nothing of any tensor in L2.
  virtual void empty_cache(int index) = 0;
  /// Queues the probe, and returns the bytes that it moves or its FLOPs.
  virtual double enqueue(int index, const GpuProbe& probe) = 0;
  /// The time that kernels have spent trying out algorithms since the last call.
  virtual double take_tuning_ns() = 0;

  /// A named range of this thread's time, for NVIDIA's profilers.
  virtual void begin_range(const char* name) = 0;
  virtual void end_range() = 0;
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

/// Whether `OPPERF_TF32=1` lets float32 products and convolutions round their factors to 11 bits.
bool allows_tf32();

class GpuRange {
 public:
  explicit GpuRange(const std::string& name) { gpu_backend().begin_range(name.c_str()); }
  GpuRange(const GpuRange&) = delete;
  GpuRange& operator=(const GpuRange&) = delete;
  ~GpuRange() { gpu_backend().end_range(); }
};

}  // namespace opperf
