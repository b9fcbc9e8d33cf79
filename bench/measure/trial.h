// Takes a case through its steps: inputs, check, timing, and a second check on fresh inputs.
#pragma once

#include "bench/check/oracle.h"
#include "bench/side/tested_worker.h"

namespace opperf::bench {

struct RunOptions {
  Device device;
  /// Check on ordinary and hard inputs, and time nothing.
  bool verify = false;
  bool whole_call = false;
  bool cold = false;
  worker::Sampling sampling;
  CheckOptions check;
  uint64_t seed = 0;
  double timeout_seconds = 60;
  /// Gives the right results of operators that a plug-in declares, which have no reference.
  const Side* yardstick = nullptr;
};

/// What a worker is told to prepare.
worker::CaseSpec spec_of(const Layout& layout, const RunOptions& options, int threads);

/// Completes a blank `result`. A fault of one pass becomes its status; one of the whole case is
/// thrown.
void run_trial(const Case& chosen, const RunOptions& options, TestedWorker& worker,
               ReferenceService& reference, reports::CaseResult& result);

}  // namespace opperf::bench
