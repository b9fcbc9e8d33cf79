// The decision of a gate, whole or split into shards.
#pragma once

#include "bench/verdict/policy.h"

namespace opperf::bench {

/// What one of `count` shards measures by: their chances of a false alarm add up to the suite's.
Policy policy_of_shard(Policy policy, int count);

/// Throws if nothing could be compared.
reports::Decision decide_suite(const Policy& policy, reports::Run& run);

/// Fails for the shard's own faults and regressions. What only the whole suite can tell, such as
/// the share of inconclusive cases, waits for the merge.
reports::Decision decide_shard(Policy policy, const reports::Shard& shard,
                               std::vector<reports::Comparison>& comparisons);

}  // namespace opperf::bench
