#include "bench/verdict/decision.h"

#include <algorithm>

#include "reports/series.h"
#include "reports/shard_text.h"
#include "runtime/error.h"
#include "runtime/registry.h"

namespace opperf::bench {
namespace {

using reports::Comparison;
using reports::Status;
using reports::Verdict;

/// Whether a side is at fault, and not merely slow or absent.
bool involves_fault(const Comparison& comparison) {
  const bool for_the_baseline =
      comparison.verdict == Verdict::uncompared && comparison.baseline.is_faulty();
  return comparison.has_fault() || comparison.objection || for_the_baseline;
}

/// Whether it was asked for, and both sides may well have it, yet it has no ratio.
bool is_gap(const Comparison& comparison) {
  return comparison.verdict == Verdict::uncompared &&
         std::max(comparison.baseline.status, comparison.candidate.status) >= Status::skipped;
}

void apply_waivers(const Policy& policy, std::vector<Comparison>& comparisons,
                   std::vector<std::string>& warnings) {
  for (Comparison& comparison : comparisons) comparison.waiver.reset();
  for (const Policy::Waiver& waiver : policy.waivers) {
    bool fitted = false;
    for (Comparison& comparison : comparisons) {
      if (!waiver.match.fits(comparison)) continue;
      fitted = true;
      const Verdict verdict = comparison.verdict;
      const bool could_fail = verdict == Verdict::regressed || verdict == Verdict::missing ||
                              verdict == Verdict::inconclusive || is_gap(comparison);
      if (involves_fault(comparison) ? waiver.covers_faults : could_fail)
        comparison.waiver = waiver.reason;
    }
    if (!fitted) warnings.push_back(cat(waiver.place, " fits no case that was compared"));
  }
}

/// A misspelt name would otherwise leave the default threshold in force, unnoticed.
void warn_of_unknown_names(const Policy& policy, const std::vector<Comparison>& comparisons,
                           std::vector<std::string>& warnings) {
  const std::vector<const OpDef*> ops = Registry::global().operators();
  for (size_t i = 0; i < policy.rules.size(); ++i) {
    const Match named{policy.rules[i].match.op, policy.rules[i].match.category};
    const auto fits = [&](const OpDef* op) {
      return named.fits({.op = op->name, .category = op->category});
    };
    // Stored results may hold an operator that a plug-in declared.
    const auto was_compared = [&](const Comparison& comparison) { return named.fits(comparison); };
    if (std::none_of(ops.begin(), ops.end(), fits) &&
        std::none_of(comparisons.begin(), comparisons.end(), was_compared))
      warnings.push_back(cat(policy.name, ": thresholds[", i, "] fits no operator"));
  }
}

/// The comparisons, counted by what became of them.
struct Tally {
  std::map<Verdict, int64_t> verdicts;
  int64_t faults = 0;
  int64_t objections = 0;
  int64_t waived = 0;
  int64_t gaps = 0;
  int64_t judged = 0;
  bool has_evidence = false;  ///< a ratio, or a policy that says that a fault may stand for one
  std::map<std::string, int64_t> weak_checks;

  void add(const Comparison& comparison) {
    const Verdict verdict = comparison.verdict;
    const bool is_judged =
        verdict != Verdict::missing && verdict != Verdict::added && verdict != Verdict::uncompared;
    has_evidence |= is_judged || (comparison.waiver && involves_fault(comparison));
    if (const auto weak = reports::weak_check_of(comparison)) ++weak_checks[*weak];
    if (comparison.waiver) {
      ++waived;
      return;
    }
    ++(comparison.has_fault() ? faults : (comparison.objection ? objections : verdicts[verdict]));
    judged += is_judged ? 1 : 0;
    gaps += is_gap(comparison) ? 1 : 0;
  }

  int64_t of(Verdict verdict) const {
    return verdicts.contains(verdict) ? verdicts.at(verdict) : 0;
  }

  /// Such as `2 regressed, 97 unchanged`, the worst first.
  std::string text() const {
    std::vector<std::string> parts;
    const auto add_part = [&](int64_t count, std::string_view what) {
      if (count > 0) parts.push_back(cat(count, " ", what));
    };
    add_part(faults, "wrong or crashed");
    add_part(objections, "less accurate or different");
    for (const Verdict verdict :
         {Verdict::missing, Verdict::regressed, Verdict::uncompared, Verdict::inconclusive,
          Verdict::improved, Verdict::unchanged, Verdict::added}) {
      add_part(of(verdict),
               verdict == Verdict::uncompared ? "not compared" : reports::name_of(verdict));
    }
    add_part(waived, "waived");
    std::string text = parts.empty() ? "nothing to compare" : join(parts, ", ");
    for (const auto& [weakness, count] : weak_checks) text += cat("; ", weakness, " for ", count);
    return text;
  }
};

}  // namespace

reports::Decision decide(const Policy& policy, std::vector<Comparison>& comparisons,
                         Demand demand) {
  reports::Decision decision;
  apply_waivers(policy, comparisons, decision.warnings);
  warn_of_unknown_names(policy, comparisons, decision.warnings);
  Tally tally;
  for (const Comparison& comparison : comparisons) {
    tally.add(comparison);
    if ((is_gap(comparison) && !comparison.waiver) || comparison.misses_alike()) {
      decision.warnings.push_back(
          cat(comparison.id, " ", comparison.pass, ": ", comparison.reason.value_or("")));
    }
  }
  const int64_t inconclusive = tally.of(Verdict::inconclusive);
  const bool noisy = 100.0 * static_cast<double>(inconclusive) >
                     policy.inconclusive_percent * static_cast<double>(tally.judged);
  if (noisy) {
    decision.warnings.push_back(cat(inconclusive, " of ", tally.judged,
                                    " cases are inconclusive; the policy allows ",
                                    policy.inconclusive_percent, "%"));
  }
  const auto end = [&](int exit_code, const char* words) {
    decision.exit_code = exit_code;
    decision.summary = cat(words, ": ", tally.text());
    return decision;
  };
  if (tally.faults + tally.objections + tally.of(Verdict::missing) > 0)
    return end(kExitFault, "failed");
  if (tally.of(Verdict::regressed) > 0) return end(kExitRegressed, "failed");
  if (!tally.has_evidence && demand != Demand::what_it_has)
    return end(kExitUndecided, "nothing was compared");
  if (tally.gaps > 0 && demand != Demand::something) return end(kExitUndecided, "incomplete");
  if (noisy && policy.fails_if_noisy) return end(kExitUndecided, "too noisy to judge");
  return end(0, "passed");
}

Policy policy_of_shard(Policy policy, int count) {
  policy.false_alarm_percent /= count;
  return policy;
}

reports::Decision decide_suite(const Policy& policy, reports::Run& run) {
  const auto is_run_by_neither = [](const Comparison& c) {
    return c.verdict == Verdict::uncompared && !c.baseline.median_ns && !c.candidate.median_ns &&
           !involves_fault(c);
  };
  if (std::ranges::all_of(run.comparisons, is_run_by_neither)) {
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
  reports::Decision decision = decide(policy, comparisons, Demand::what_it_has);
  decision.summary +=
      cat(" (shard ", reports::name_of(shard), " alone; opperf merge decides for the suite)");
  return decision;
}

}  // namespace opperf::bench
