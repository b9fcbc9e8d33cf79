// Notes what happens in the timed calls, and switches profilers on for just those.
#pragma once

#include <sys/resource.h>

#include "bench/counter/counter.h"
#include "bench/worker/perf_control.h"
#include "bench/worker/protocol.h"

namespace opperf::worker {

class Observer {
 public:
  /// `control` is as in `Turn`.
  explicit Observer(const std::string& control);
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { end(); }

  void begin();
  /// Does nothing unless a region has begun.
  void end();
  Observation result() const;

 private:
  using CudaSwitch = int (*)();

  PerfControl perf_;
  counter::Counts* counts_;
  CudaSwitch start_cuda_ = nullptr;
  CudaSwitch stop_cuda_ = nullptr;
  Observation seen_;
  rusage before_{};
  int64_t start_ns_ = 0;
};

}  // namespace opperf::worker
