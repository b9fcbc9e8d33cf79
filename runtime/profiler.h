#pragma once

#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/plan.h"

namespace opperf {

/// One kernel run.
struct ProfileRecord {
  std::string name;  ///< the operator, or `_backward_<operator>`
  Device device;
  int64_t start_ns = 0;    ///< on the steady clock
  double duration_ns = 0;  ///< device time on a GPU, which is waited for while profiling
  std::string impl;
  std::vector<TensorType> inputs;  ///< those of the forward call
  Cost cost;
  int64_t workspace_bytes = 0;
  const Plan* plan = nullptr;  ///< tells calls apart; it may no longer exist
};

/// Records the kernels that any thread runs while it exists. There is one at a time.
class Profiler {
 public:
  Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  /// Waits for submitted work, then hands over the records since the last call, in order of ending.
  std::vector<ProfileRecord> take();

  // For the code that runs kernels.
  static bool active();
  static int64_t now_ns();
  static void add(ProfileRecord record);

 private:
  std::vector<ProfileRecord> records_;
};

}  // namespace opperf
