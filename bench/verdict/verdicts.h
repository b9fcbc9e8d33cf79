// Decides, from as few process pairs as it can, which cases changed. docs/gate.md has the rules.
#pragma once

#include <optional>
#include <vector>

#include "bench/verdict/estimate.h"
#include "reports/result.h"

namespace opperf::bench {

/// Where the evidence comes from. Items are numbered from 0.
class PairSource {
 public:
  virtual ~PairSource() = default;

  /// For each item, the logarithm of the candidate's time over the baseline's, from one fresh pair
  /// of processes. An item that gives none is not asked for again.
  virtual std::vector<std::optional<double>> measure_pair(const std::vector<size_t>& items) = 0;
  /// Whether less than that share of the time budget is spent. It is asked before each pair that
  /// the verdicts could do without.
  virtual bool has_time(double share) = 0;
  /// Says that up to `pairs` more pairs of that many items come next.
  virtual void announce(size_t /*items*/, int /*pairs*/, bool /*confirming*/) {}
};

struct Finding {
  reports::Verdict verdict = reports::Verdict::inconclusive;
  std::optional<Estimate> estimate;  ///< of the log ratio; none for an item that dropped out
  int pairs = 0;                     ///< behind the estimate
  double detectable = 0;             ///< the log ratio that would be caught four times in five
  bool is_within_doubt =
      false;  ///< over the threshold, but `VerdictRules::doubts` could explain it
};

struct VerdictRules {
  /// The chance of calling any item `regressed` that is slower by half its threshold or less, and
  /// that of calling any `improved` that is not faster.
  double false_alarm = 0.05;
  int most_pairs = 48;  ///< before the confirmation
  /// Empty, or for each item a log ratio by which the sides may differ for good, with the same
  /// work. More pairs cannot remove it, so a regression must be shown to exceed it.
  std::vector<double> doubts;
  bool confirms = true;  ///< a suspect is measured afresh
  double unseen = 0;     ///< as in `Estimate`
};

/// There is an item for each threshold, which is a log ratio.
std::vector<Finding> find_verdicts(const std::vector<double>& thresholds, const VerdictRules& rules,
                                   PairSource& source);

}  // namespace opperf::bench
