// Verdicts from two runs that were not taken in turns. docs/compare.md gives the reasoning.
#pragma once

#include <vector>

#include "reports/result.h"

namespace opperf::bench {

/// A pass with a time in both runs.
struct UnpairedTimes {
  reports::Timing before;
  reports::Timing after;
  reports::Comparison* comparison;  ///< with its threshold
};

/// Gives each comparison its interval, verdict and detectable slowdown. `false_alarm` is the chance
/// aimed at, over all of them, of blaming one that did not change. Returns the median ratio.
double judge_unpaired(const std::vector<UnpairedTimes>& passes, double false_alarm);

}  // namespace opperf::bench
