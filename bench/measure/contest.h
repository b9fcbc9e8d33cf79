// Compares two sides, in paired turns, on cases that each has run and been checked on.
#pragma once

#include <chrono>

#include "bench/measure/process_pair.h"
#include "bench/measure/run_store.h"
#include "bench/measure/runner.h"
#include "bench/verdict/policy.h"

namespace opperf::bench {

struct Entry {
  const Case* chosen;
  Both<std::string> keys;  ///< of its results in the store
};

struct Contest {
  Both<const Side*> sides;
  Runner& runner;
  /// Gets each bout, and each result that the turns find a fault in. What it holds already is not
  /// measured again.
  RunStore& store;
  const Policy& policy;
  /// Where the time budget counts from.
  std::chrono::steady_clock::time_point start;
  Notify notify;
  /// A verdict hangs on it. If not, no ratio is confirmed, and a side that starts slowly keeps its
  /// process.
  bool decides = true;

  bool keeps(size_t side) const { return !decides && sides.at(side)->starts_slowly(); }
};

/// A comparison for each pass of the entries, as far as there is anything to say of it.
std::vector<reports::Comparison> compare_in_turns(const Contest& contest,
                                                  const std::vector<Entry>& entries);

}  // namespace opperf::bench
