// Takes a case through its steps: inputs, a first call, timed calls, and the checks of them.
#pragma once

#include "bench/check/oracle.h"
#include "bench/side/side_worker.h"

namespace opperf::bench {

struct RunOptions {
  Device device;
  /// Check on ordinary and hard inputs, and time nothing.
  bool verify = false;
  bool whole_call = false;
  worker::Sampling sampling;
  CheckOptions check;
  uint64_t seed = 0;
  double timeout_seconds = 60;
};

/// Completes the layout's spec, for a worker of that side.
void address_to(const Side& side, const Case& chosen, const RunOptions& options, int threads,
                Layout& layout);

/// The operator's call that the side is to make for a problem; null if it takes the case as it is.
/// Throws `Fault` if there is none.
const Case* builtin_call(const Side& side, const Case& chosen);

/// Clears the gradients of the outputs that the side does not give.
void silence_absent_outputs(const Layout& layout);

/// Completes a blank `result`. A fault of one pass becomes its status; one of the whole case is
/// thrown. `reference` gives the right results, if anybody can.
void run_trial(const Case& chosen, const RunOptions& options, SideWorker& worker,
               SideWorker* reference, reports::CaseResult& result);

}  // namespace opperf::bench
