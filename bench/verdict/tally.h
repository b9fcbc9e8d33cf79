#pragma once

#include "bench/measure/graph_run.h"

namespace opperf::bench {

/// Adds up the model's time by node and by operator. `results` are those of its distinct cases. A
/// node's time is the one that it took in `graph` or, without that, its case's.
reports::Profile tally(const Model& model, const std::vector<reports::CaseResult>& results,
                       const std::optional<GraphTimes>& graph);

}  // namespace opperf::bench
