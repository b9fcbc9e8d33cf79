#include "bench/verdict/policy.h"

#include <fnmatch.h>

#include <algorithm>

#include "runtime/registry.h"

namespace opperf::bench {
namespace {

using reports::Comparison;
using reports::Status;
using reports::Verdict;

constexpr int kExitRegressed = 1;
constexpr int kExitFault = 3;
constexpr int kExitNoisy = 4;

/// Whether `pattern` is, or matches, any name of the operator.
bool names_operator(const std::string& pattern, const std::string& name) {
  if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
  const OpDef* op = Registry::global().find(name);
  return op != nullptr &&
         (Registry::global().find(pattern) == op ||
          std::count(op->familiar_names.begin(), op->familiar_names.end(), pattern) > 0);
}

std::string title_of(const Comparison& comparison) {
  return cat(comparison.id, " ", comparison.pass);
}

void apply_waivers(const Policy& policy, std::vector<Comparison>& comparisons,
                   std::vector<std::string>& warnings) {
  for (const Policy::Waiver& waiver : policy.waivers) {
    bool fitted = false;
    for (Comparison& comparison : comparisons) {
      if (!waiver.match.fits(comparison)) continue;
      fitted = true;
      const Verdict verdict = comparison.verdict;
      if (verdict == Verdict::regressed || verdict == Verdict::missing ||
          verdict == Verdict::inconclusive)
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

/// Such as `2 regressed, 97 unchanged`, the worst first.
std::string counts_text(const std::map<Verdict, int64_t>& counts, int64_t faults, int64_t waived) {
  std::vector<std::string> parts;
  if (faults > 0) parts.push_back(cat(faults, " wrong or crashed"));
  for (const Verdict verdict : {Verdict::missing, Verdict::regressed, Verdict::inconclusive,
                                Verdict::improved, Verdict::unchanged, Verdict::added}) {
    if (counts.contains(verdict))
      parts.push_back(cat(counts.at(verdict), " ", reports::name_of(verdict)));
  }
  if (waived > 0) parts.push_back(cat(waived, " waived"));
  return parts.empty() ? "nothing to compare" : join(parts, ", ");
}

reports::Contestant contestant_of(const reports::CaseResult* result,
                                  const reports::PassResult* pass) {
  if (result == nullptr) return {};
  return {result->provider, pass->status,
          pass->timing ? std::optional(pass->timing->median_ns) : std::nullopt, pass->impl};
}

std::string absence_text(const char* side, const reports::PassResult* pass) {
  if (pass == nullptr) return cat("the ", side, " has no such case");
  if (pass->status == Status::ok) return cat("the ", side, " has no time for it");
  return cat(side, " ", reports::name_of(pass->status), pass->reason ? ": " + *pass->reason : "");
}

}  // namespace

bool Match::fits(const Comparison& comparison) const {
  return (op.empty() || names_operator(op, comparison.op)) &&
         (category.empty() || category == comparison.category) &&
         (id.empty() || id == comparison.id ||
          fnmatch(id.c_str(), comparison.id.c_str(), 0) == 0) &&
         (pass.empty() || pass == comparison.pass);
}

double Policy::threshold_for(const Comparison& comparison) const {
  const auto rule = std::find_if(rules.rbegin(), rules.rend(),
                                 [&](const Rule& r) { return r.match.fits(comparison); });
  return rule == rules.rend() ? threshold_percent : rule->threshold_percent;
}

reports::Decision decide(const Policy& policy, std::vector<Comparison>& comparisons) {
  reports::Decision decision;
  apply_waivers(policy, comparisons, decision.warnings);
  warn_of_unknown_names(policy, comparisons, decision.warnings);
  std::map<Verdict, int64_t> counts;
  int64_t faults = 0;
  int64_t waived = 0;
  int64_t judged = 0;
  for (const Comparison& comparison : comparisons) {
    const Verdict verdict = comparison.verdict;
    if (comparison.waiver) {
      ++waived;
      continue;
    }
    ++(reports::is_fault(comparison.candidate.status.value_or(Status::ok)) ? faults
                                                                           : counts[verdict]);
    if (verdict != Verdict::missing && verdict != Verdict::added) ++judged;
    if (verdict == Verdict::added &&
        reports::is_fault(comparison.baseline.status.value_or(Status::ok)))
      decision.warnings.push_back(cat(title_of(comparison), ": ", comparison.reason.value_or("")));
  }
  const auto count = [&](Verdict verdict) {
    return counts.contains(verdict) ? counts.at(verdict) : 0;
  };
  const bool noisy = 100.0 * static_cast<double>(count(Verdict::inconclusive)) >
                     policy.inconclusive_percent * static_cast<double>(judged);
  if (noisy) {
    decision.warnings.push_back(cat(count(Verdict::inconclusive), " of ", judged,
                                    " cases are inconclusive; the policy allows ",
                                    policy.inconclusive_percent, "%"));
  }
  if (judged + waived == 0) decision.warnings.emplace_back("no case has a time on both sides");
  if (faults + count(Verdict::missing) > 0) {
    decision.exit_code = kExitFault;
  } else if (count(Verdict::regressed) > 0) {
    decision.exit_code = kExitRegressed;
  } else if (noisy && policy.fails_if_noisy) {
    decision.exit_code = kExitNoisy;
  }
  const char* word = decision.exit_code == kExitNoisy ? "too noisy to judge" : "failed";
  decision.summary =
      cat(decision.exit_code == 0 ? "passed" : word, ": ", counts_text(counts, faults, waived));
  return decision;
}

std::optional<Comparison> pair_up(const reports::CaseResult* baseline,
                                  const reports::CaseResult* candidate, bool backward) {
  const auto pass_of = [&](const reports::CaseResult* result) -> const reports::PassResult* {
    if (result == nullptr) return nullptr;
    return backward ? &result->backward : &result->forward;
  };
  const reports::CaseResult* either = candidate != nullptr ? candidate : baseline;
  if (either == nullptr) return std::nullopt;
  Comparison comparison{.id = either->id,
                        .pass = backward ? "backward" : "forward",
                        .op = either->op,
                        .category = either->category,
                        .ctx = either->ctx,
                        .threads = either->threads,
                        .cache = either->cache,
                        .baseline = contestant_of(baseline, pass_of(baseline)),
                        .candidate = contestant_of(candidate, pass_of(candidate))};
  const auto is_faulty = [](const reports::Contestant& side) {
    return reports::is_fault(side.status.value_or(Status::ok));
  };
  // A backward pass that a forward fault took along has nothing to add.
  if (backward && candidate != nullptr && reports::is_fault(candidate->forward.status))
    return std::nullopt;
  if (comparison.baseline.median_ns && comparison.candidate.median_ns) return comparison;
  if (comparison.baseline.median_ns || is_faulty(comparison.candidate)) {
    comparison.verdict = Verdict::missing;
    comparison.reason = absence_text("candidate", pass_of(candidate));
  } else if (comparison.candidate.median_ns || is_faulty(comparison.baseline)) {
    comparison.verdict = Verdict::added;
    comparison.reason = absence_text("baseline", pass_of(baseline));
  } else {
    return std::nullopt;
  }
  return comparison;
}

}  // namespace opperf::bench
