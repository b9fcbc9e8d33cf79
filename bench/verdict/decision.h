// From comparisons to an exit code, for a gate that is whole or split into shards.
#pragma once

#include "bench/verdict/policy.h"
#include "reports/exit_code.h"

namespace opperf::bench {

/// The comparison of one pass of two results, either of which may be null, without its figures. If
/// both sides have a time, it is `inconclusive`. There is none if it would add nothing to that of
/// the forward pass.
std::optional<reports::Comparison> pair_up(const reports::CaseResult* baseline,
                                           const reports::CaseResult* candidate, bool backward);

/// How the candidate's results fall behind the baseline's, if they do.
std::optional<std::string> objection_to(const reports::PassResult& baseline,
                                        const reports::PassResult& candidate, const Policy& policy);

/// How much must have been compared for an exit code of 0.
enum class Demand : uint8_t {
  everything,  ///< that both sides implement
  something,
  what_it_has,  ///< as `everything`, of a part that may be empty
};

/// Marks the waived comparisons, and gives the exit code for the rest.
reports::Decision decide(const Policy& policy, std::vector<reports::Comparison>& comparisons,
                         Demand demand = Demand::everything);

/// What one of `count` shards measures by: their chances of a false alarm add up to the suite's.
Policy policy_of_shard(Policy policy, int count);

/// Throws if nothing could be compared.
reports::Decision decide_suite(const Policy& policy, reports::Run& run);

/// Fails for the shard's own faults and regressions. What only the whole suite can tell, such as
/// the share of inconclusive cases, waits for the merge.
reports::Decision decide_shard(Policy policy, const reports::Shard& shard,
                               std::vector<reports::Comparison>& comparisons);

}  // namespace opperf::bench
