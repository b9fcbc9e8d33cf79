// Runs one pass of one case on a side again, and watches its timed calls.
#pragma once

#include "bench/explain/perf.h"
#include "bench/measure/trial.h"

namespace opperf::bench {

struct Subject {
  const Case& chosen;
  const RunOptions& options;
  int threads = 0;
  bool backward = false;
  worker::Pace pace;
};

/// All figures are for one call.
struct Sighting {
  double call_ns = 0;
  double page_faults = 0;
  double sleeps = 0;
  std::optional<double> allocations;
  std::optional<double> allocated_bytes;
  std::optional<double> copied_bytes;
  std::vector<PerfSample> samples;  ///< of the time
  std::map<std::string, double> events;
};

/// Adds to `notes` what it could not see. Throws `Fault` if the side fails.
Sighting watch(const Subject& subject, const Side& side, const std::vector<std::string>& events,
               std::vector<std::string>& notes);

/// Runs the side's process under a profiler's shell command, and returns what the two printed.
std::string watch_under(const Subject& subject, const Side& side, const std::string& command);

}  // namespace opperf::bench
