#pragma once

#include "bench/measure/graph_run.h"

namespace opperf::bench {

/// Adds up the model's time by node and by operator. The run has its distinct cases, and its first
/// side gives the times. A node's time is the one that it took in `graph` or, without that, its
/// case's.
reports::Profile tally(const Model& model, const reports::Run& run,
                       const std::optional<GraphTimes>& graph);

}  // namespace opperf::bench
