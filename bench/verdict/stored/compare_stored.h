// What `opperf compare` does, short of reading and writing.
#pragma once

#include <string>

#include "bench/verdict/policy.h"
#include "bench/verdict/stored/stored_side.h"

namespace opperf::bench {

struct StoredOptions {
  Policy policy;
  bool across_machines = false;
  /// Whether every inconclusive case counts against the policy's share. Otherwise only those do
  /// that could not show a threefold time, since two healthy runs leave nearly all inconclusive.
  bool is_strict = false;
  std::string program = "opperf";  ///< for the commands that reproduce a regression
};

/// A run with both sides' results, their comparisons and a decision. Throws an `Error` if there is
/// nothing to compare.
reports::Run compare_stored(StoredSide before, StoredSide after, const StoredOptions& options);

}  // namespace opperf::bench
