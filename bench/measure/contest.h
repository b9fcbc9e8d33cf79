// Compares two sides, in paired turns, on cases that each has run and been checked on.
#pragma once

#include <chrono>

#include "bench/measure/process_pair.h"
#include "bench/measure/trial.h"
#include "bench/problem/selection.h"
#include "bench/verdict/policy.h"

namespace opperf::bench {

struct Entry {
  const Case* chosen;
  /// A fault during the turns is written here.
  Both<reports::CaseResult*> results;
};

struct Contest {
  Both<const Side*> sides;
  const RunOptions& options;
  const Policy& policy;
  /// Where the time budget counts from.
  std::chrono::steady_clock::time_point start;
  /// Whether the times of the turns replace those in the results.
  bool replaces_times = true;
  Notify notify;
};

/// A comparison for each pass that has a time on either side, or a fault.
std::vector<reports::Comparison> compare_in_turns(const Contest& contest,
                                                  const std::vector<Entry>& entries);

}  // namespace opperf::bench
