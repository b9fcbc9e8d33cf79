// Splits a suite into parts of about equal cost, in the same way on every machine.
#pragma once

#include "bench/verdict/shards/place.h"
#include "reports/result.h"

namespace opperf::bench {

struct WeighedCase {
  std::string_view id;
  double seconds;  ///< estimated from the case alone, and never measured
};

/// The record of one shard, whose cases keep their order. No two shards differ by more than the
/// costliest case, and shard 0 has that case. `options` is anything else that all must agree on.
reports::Shard make_shard(const std::vector<WeighedCase>& cases, ShardPlace place,
                          std::string_view options);

}  // namespace opperf::bench
