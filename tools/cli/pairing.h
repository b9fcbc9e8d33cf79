// The paired part of an experiment.
#pragma once

#include <chrono>

#include "bench/measure/run_store.h"
#include "bench/measure/runner.h"
#include "tools/cli/experiment.h"

namespace opperf::tools {

/// Adds how the sides differ to the header of a run.
void describe_pairing(const Experiment& experiment, reports::Run& header);

/// Compares each side with the first, on jobs whose results the store has. Comparisons that a
/// finished run has made already stay as they are.
std::vector<reports::Comparison> compare_sides(const Experiment& experiment,
                                               const std::vector<Job>& jobs, bench::Runner& runner,
                                               bench::RunStore& store,
                                               std::chrono::steady_clock::time_point start);

}  // namespace opperf::tools
