// Turns two sides' results into comparisons.
#include <algorithm>

#include "bench/verdict/decision.h"
#include "reports/units.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

using reports::Comparison;
using reports::Status;
using reports::Verdict;

reports::Contestant contestant_of(const reports::CaseResult* result,
                                  const reports::PassResult* pass) {
  if (result == nullptr) return {};
  return {result->provider,
          pass->status,
          pass->timing ? std::optional(pass->timing->median_ns) : std::nullopt,
          pass->impl,
          reports::check_text(*pass),
          pass->error_eps};
}

std::string absence_text(const char* side, const reports::PassResult* pass) {
  if (pass == nullptr) return cat("the ", side, " has no such case");
  if (pass->status == Status::ok) return cat("the ", side, " has no time for it");
  return cat(side, " ", reports::name_of(pass->status), pass->reason ? ": " + *pass->reason : "");
}

/// Whether the side tried the pass, and failed or had to give up.
bool fell_short(const reports::Contestant& side) {
  return side.is_faulty() || side.status == Status::skipped;
}

}  // namespace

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
  const reports::Contestant& before = comparison.baseline;
  const reports::Contestant& after = comparison.candidate;
  if (before.median_ns && after.median_ns) return comparison;
  const bool is_unasked = before.status == Status::not_asked || after.status == Status::not_asked;
  if (is_unasked && !fell_short(before) && !fell_short(after)) return std::nullopt;
  // A backward pass that went with its forward pass has nothing to add.
  const auto lost_forward = [&](const reports::CaseResult* result) {
    return result != nullptr && result->forward.status >= Status::skipped;
  };
  if (backward && (lost_forward(candidate) || (lost_forward(baseline) && !after.is_faulty())))
    return std::nullopt;
  if (before.median_ns || after.is_faulty()) {
    comparison.verdict = Verdict::missing;
    comparison.reason = absence_text("candidate", pass_of(candidate));
  } else if (after.median_ns || fell_short(before)) {
    comparison.verdict = fell_short(before) ? Verdict::uncompared : Verdict::added;
    comparison.reason = absence_text("baseline", pass_of(baseline));
  } else if (fell_short(after) || (!backward && after.status == Status::unsupported)) {
    comparison.verdict = Verdict::uncompared;
    comparison.reason =
        absence_text(fell_short(after) ? "candidate" : "both sides", pass_of(candidate));
  } else {
    return std::nullopt;
  }
  return comparison;
}

std::optional<std::string> objection_to(const reports::PassResult& baseline,
                                        const reports::PassResult& candidate,
                                        const Policy& policy) {
  if (baseline.check != "passed" || candidate.check != "passed") return std::nullopt;
  for (const auto& [subject, example] : candidate.conventions) {
    if (!baseline.conventions.contains(subject))
      return cat("the candidate departs from the baseline on ", subject, ": ", example);
  }
  // Rounding the result alone costs up to half an epsilon, so smaller errors say nothing.
  const double before = std::max(baseline.error_eps.value_or(0), 1.0);
  const double after = candidate.error_eps.value_or(0);
  if (candidate.less_accurate != true || after <= policy.accuracy_factor * before)
    return std::nullopt;
  return cat("the candidate is much less accurate: its error is ", reports::three_digits(after),
             " times epsilon, and the baseline's ",
             reports::three_digits(baseline.error_eps.value_or(0)));
}

}  // namespace opperf::bench
