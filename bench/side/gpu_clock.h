// Times batches of calls on a GPU. docs/gpu.md has the rules.
#pragma once

#include <vector>

#include "bench/worker/protocol.h"
#include "runtime/gpu.h"

namespace opperf::bench {

/// One serves one pass of one case.
class GpuClock {
 public:
  GpuClock(GpuBackend& backend, const worker::CaseSpec& spec);

  /// It may make the calls more than once, if a sample has to be discarded.
  double elapsed_ns(const std::function<void()>& calls);
  /// About the last `batches`. The launch time is that of a whole batch.
  worker::GpuNotes notes(size_t batches) const;

 private:
  GpuSpan measure(const std::function<void()>& calls, double hold_ns);
  GpuSpan without_launches(const std::function<void()>& calls);

  GpuBackend& backend_;
  int index_;
  bool is_cold_;
  bool on_the_wall_;
  bool holds_ = true;
  double best_mhz_ = 0;
  int64_t discarded_ = 0;
  std::vector<GpuSpan> spans_;
};

}  // namespace opperf::bench
