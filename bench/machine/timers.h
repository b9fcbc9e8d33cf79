// Checks the clock and the sampler on work whose duration is known.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/worker/sampler.h"

namespace opperf::bench {

struct TimerCheck {
  std::string name;
  std::string description;
  double measured_ns = 0;
  /// The range in which it passes.
  double least_ns = 0;
  double most_ns = 0;

  bool passed() const { return measured_ns >= least_ns && measured_ns <= most_ns; }
};

struct TimerReport {
  std::vector<TimerCheck> checks;
  /// Other processes took the CPU during the checks that failed, so those prove nothing.
  bool excused = false;

  bool passed() const;
};

/// Returns the nanoseconds that the work took.
using Stopwatch = std::function<double(const std::function<void()>& work)>;

TimerReport check_timers(const Stopwatch& stopwatch = worker::wall_ns);

}  // namespace opperf::bench
