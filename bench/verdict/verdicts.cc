#include "bench/verdict/verdicts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace opperf::bench {
namespace {

using reports::Verdict;

constexpr int kFirstLookPairs = 8;
constexpr std::array kConfirmingLooks = {8, 16, 32, 64, 128};
/// Beyond so many pairs, the confirmation goes on only for an item that could still be blamed.
constexpr int kPatientPairs = 32;
/// Once an item seems slower, the screening leaves the rest of the time to the confirmation.
constexpr double kScreeningShare = 2.0 / 3;
/// At each look, the chance of passing an item that is slower by just the threshold.
constexpr double kMissRisk = 0.01;
constexpr double kSuspectsMissRisk = 0.002;
/// Suspicion costs only time, so it needs little evidence.
constexpr double kSuspicionRisk = 0.05;

/// Far out, a trimmed mean's tails are up to 1.8 times as heavy as Student's t has them.
constexpr double kTailAllowance = 2;
/// Two builds of one source differ a little, for good. A regression must be shown to exceed this
/// share of the threshold, and not merely nothing.
constexpr double kHarmlessShare = 0.5;

/// 8, 12, 16, 24, 36 ...: each look adds to the risks, so later ones lie further apart.
std::vector<int> looks_up_to(int most_pairs) {
  std::vector<int> looks;
  for (int pairs = kFirstLookPairs; pairs < most_pairs; pairs += pairs / 8 * 4)
    looks.push_back(pairs);
  looks.push_back(most_pairs);
  return looks;
}

class Procedure {
 public:
  Procedure(const std::vector<double>& thresholds, const VerdictRules& rules, PairSource& source)
      : thresholds_(thresholds),
        rules_(rules),
        source_(source),
        figures_(thresholds.size()),
        findings_(thresholds.size()) {}

  std::vector<Finding> run() {
    confirm(screen());
    return findings_;
  }

 private:
  /// Settles the items that are not slower, and returns those that seem to be.
  std::vector<size_t> screen() {
    std::vector<size_t> open(thresholds_.size());
    std::iota(open.begin(), open.end(), 0);
    const std::vector<int> looks = looks_up_to(rules_.most_pairs);
    const double gain_risk = risk_of_each(open.size() * looks.size());
    std::vector<size_t> suspects;
    double share = 1;
    for (const int pairs : looks) {
      const bool is_last = !gather(open, pairs, false, share) || pairs == looks.back();
      std::erase_if(open, [&](size_t item) {
        const Estimate estimate = look_at(item, risk_of_each(kConfirmingLooks.size()));
        const double threshold = thresholds_[item];
        if (is_over(item) && (is_last || estimate.lower(kSuspicionRisk) > 0)) {
          suspects.push_back(item);
          return true;
        }
        Verdict& verdict = findings_[item].verdict;
        verdict =
            estimate.upper(kMissRisk) < threshold ? Verdict::unchanged : Verdict::inconclusive;
        if (estimate.centre >= -std::max(threshold, doubt(item)))
          return verdict == Verdict::unchanged;
        if (estimate.upper(gain_risk) < -doubt(item)) verdict = Verdict::improved;
        return verdict == Verdict::improved;
      });
      if (is_last) break;
      const auto seems_slower = [&](size_t item) { return is_over(item); };
      share = !suspects.empty() || std::ranges::any_of(open, seems_slower) ? kScreeningShare : 1;
    }
    return suspects;
  }

  /// What made an item a suspect was partly luck, so only fresh figures count here. They do not
  /// depend on the choice of suspects, and the false alarms can so be shared among those alone.
  void confirm(std::vector<size_t> suspects) {
    for (const size_t item : rules_.confirms ? suspects : std::vector<size_t>())
      figures_[item].clear();
    const double risk = risk_of_each(rules_.confirms ? suspects.size() * kConfirmingLooks.size()
                                                     : thresholds_.size());
    for (const int pairs : kConfirmingLooks) {
      const bool is_last = !rules_.confirms || !gather(suspects, pairs, true, 1);
      std::erase_if(suspects, [&](size_t item) {
        const Estimate estimate = look_at(item, risk);
        Verdict& verdict = findings_[item].verdict;
        verdict = estimate.upper(kSuspectsMissRisk) < thresholds_[item] ? Verdict::unchanged
                                                                        : Verdict::inconclusive;
        if (is_over(item) && estimate.lower(risk) > harmless(item)) verdict = Verdict::regressed;
        findings_[item].is_within_doubt = is_over(item) && estimate.centre <= harmless(item);
        const bool is_hopeless = !is_over(item) || findings_[item].is_within_doubt;
        return verdict != Verdict::inconclusive || (pairs >= kPatientPairs && is_hopeless);
      });
      if (is_last) break;
    }
  }

  /// Brings the items up to that many figures, or returns false if time runs out first. A first
  /// look is never cut short: a suspect must not pass for want of time.
  bool gather(std::vector<size_t>& items, int pairs, bool confirming, double share) {
    const auto taken = [&] { return static_cast<int>(figures_[items[0]].size()); };
    for (bool announced = false; !items.empty() && taken() < pairs; announced = true) {
      if (taken() >= kFirstLookPairs && !source_.has_time(share)) {
        ran_out_ = true;
        return false;
      }
      if (!announced) source_.announce(items.size(), pairs - taken(), confirming);
      const std::vector<std::optional<double>> figures = source_.measure_pair(items);
      std::vector<size_t> remaining;
      for (size_t i = 0; i < items.size(); ++i) {
        if (const std::optional<double>& figure = figures[i]) {
          figures_[items[i]].push_back(*figure);
          remaining.push_back(items[i]);
        } else {
          findings_[items[i]] = {};
        }
      }
      items = std::move(remaining);
    }
    return true;
  }

  bool is_over(size_t item) const {
    return findings_[item].estimate.value_or(Estimate{}).centre > thresholds_[item];
  }

  double doubt(size_t item) const { return rules_.doubts.empty() ? 0 : rules_.doubts[item]; }
  double harmless(size_t item) const { return kHarmlessShare * thresholds_[item] + doubt(item); }

  double risk_of_each(size_t tests) const {
    return rules_.false_alarm / (kTailAllowance * static_cast<double>(std::max<size_t>(tests, 1)));
  }

  /// `risk` is the one at which a regression of the item would be tested.
  Estimate look_at(size_t item, double risk) {
    Estimate estimate = Estimate::of(figures_[item]);
    estimate.unseen = rules_.unseen;
    Finding& finding = findings_[item];
    finding.estimate = estimate;
    finding.pairs = static_cast<int>(figures_[item].size());
    // A regression must show again in the confirmation, which has more pairs if there is time.
    Estimate fresh = estimate;
    if (rules_.confirms && !ran_out_)
      fresh.error *= std::sqrt(static_cast<double>(finding.pairs) / kConfirmingLooks.back());
    finding.detectable =
        std::max(thresholds_[item], harmless(item) + fresh.margin(risk)) + estimate.margin(0.2);
    return estimate;
  }

  const std::vector<double>& thresholds_;
  const VerdictRules& rules_;
  PairSource& source_;
  std::vector<std::vector<double>> figures_;
  std::vector<Finding> findings_;
  bool ran_out_ = false;
};

}  // namespace

std::vector<Finding> find_verdicts(const std::vector<double>& thresholds, const VerdictRules& rules,
                                   PairSource& source) {
  return Procedure(thresholds, rules, source).run();
}

}  // namespace opperf::bench
