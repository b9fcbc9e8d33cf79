// Runs the worker's own chores on the CPUs that a kernel uses, so that each CPU's caches are left
// with the part of a tensor that it will need.
#pragma once

#include <functional>

#include "bench/worker/protocol.h"

namespace opperf::worker {

struct Part {
  int index = 0;
  int count = 1;
};

/// Whether the process has loaded an OpenMP runtime, and has as many threads as its team.
bool has_openmp_team();

/// Calls `work` once on each thread of the crew. `helpers` are up to `threads`, each on a CPU of
/// its own. `work` must not throw.
void run_on(Crew crew, int threads, const std::function<void(Part)>& work);

}  // namespace opperf::worker
