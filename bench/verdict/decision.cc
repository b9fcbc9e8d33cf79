#include "bench/verdict/decision.h"

#include <algorithm>

#include "reports/shard_text.h"
#include "runtime/error.h"

namespace opperf::bench {

Policy policy_of_shard(Policy policy, int count) {
  policy.false_alarm_percent /= count;
  return policy;
}

reports::Decision decide_suite(const Policy& policy, reports::Run& run) {
  if (run.comparisons.empty()) {
    const std::vector<std::string> reasons =
        run.results.empty() ? std::vector<std::string>() : reports::remarks(run.results[0]);
    fail("neither side can run any of the cases", reasons.empty() ? "" : "; " + reasons[0]);
  }
  return decide(policy, run.comparisons);
}

reports::Decision decide_shard(Policy policy, const reports::Shard& shard,
                               std::vector<reports::Comparison>& comparisons) {
  policy.inconclusive_percent = 100;
  std::erase_if(policy.waivers, [&](const Policy::Waiver& waiver) {
    const auto fits = [&](const reports::Comparison& c) { return waiver.match.fits(c); };
    return std::none_of(comparisons.begin(), comparisons.end(), fits);
  });
  reports::Decision decision = decide(policy, comparisons);
  decision.summary +=
      cat(" (shard ", reports::name_of(shard), " alone; opperf merge decides for the suite)");
  return decision;
}

}  // namespace opperf::bench
