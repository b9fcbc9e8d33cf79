// Joins the results of shards into that of their suite.
#pragma once

#include "bench/problem/selection.h"
#include "bench/verdict/shards/parts.h"

namespace opperf::bench {

/// The cases come in the suite's order, and a gate is decided afresh. If a shard is missing or
/// unfinished, the run is not complete and a gate fails. Throws as `parts_of` does.
reports::Run merge_shards(std::vector<ShardFile> files, const Notify& notify);

}  // namespace opperf::bench
