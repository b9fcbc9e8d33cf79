#include "bench/measure/contest.h"

#include <algorithm>
#include <cmath>

#include "bench/machine/ceilings.h"
#include "bench/measure/case_result.h"
#include "bench/measure/turns.h"
#include "bench/verdict/decision.h"
#include "bench/worker/contention.h"
#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

using reports::PassResult;
using reports::Status;
using reports::Verdict;

/// How far one Python process's times lie from another's for good, as a standard deviation of their
/// logarithm. benchmarks/kept_processes.py shows how often the intervals then hold.
constexpr double kProcessSpread = 0.015;

const PassResult& pass_of(const reports::CaseResult& result, bool backward) {
  return backward ? result.backward : result.forward;
}

/// Two versions of a framework often share a flaw, and whether one is slower still matters.
void try_against_each_other(const Contest& contest, Duel& duel) {
  const bool backward = duel.results[0].forward.status == Status::ok;
  const auto both_are = [&](const Both<reports::CaseResult>& results, Status status) {
    return pass_of(results[0], backward).status == status &&
           pass_of(results[1], backward).status == status;
  };
  if (!both_are(duel.results, Status::wrong) || duel.chosen->problem) return;
  Both<reports::CaseResult> results;
  for (const size_t side : {0, 1}) {
    results.at(side) = contest.runner.run(*duel.chosen, duel.results[0].threads,
                                          *contest.sides.at(side), contest.sides.at(1 - side));
    if (pass_of(results.at(side), backward).check != "passed") return;
    for (const reports::Ceilings& ceilings : contest.store.run().ceilings)
      place_against(ceilings, results.at(side));
  }
  if (both_are(results, Status::ok)) duel = {duel.chosen, results, true};
}

/// Puts back what the run found of the sides, in place of what they found of each other.
void note_common_miss(const Both<const reports::CaseResult*>& found, bool backward,
                      reports::Comparison& comparison) {
  const bool is_forward_wrong = found[0]->forward.status == Status::wrong;
  if (!comparison.ratio || (!backward && !is_forward_wrong)) return;
  for (reports::Contestant* side : {&comparison.baseline, &comparison.candidate})
    *side = {
        .provider = side->provider, .status = Status::wrong, .impl = side->impl, .check = "failed"};
  comparison.reason = "both sides are wrong, in the same way: " +
                      pass_of(*found[1], !is_forward_wrong).reason.value_or("");
}

double rounded(double value, double step) {
  return std::round(value / step) / std::round(1 / step);
}

double waiting_share_of(std::span<const reports::Bout> bouts) {
  std::vector<double> shares;
  for (const reports::Bout& bout : bouts) shares.push_back(bout.waiting_share);
  return worker::quantile_of(shares, 0.5);
}

VerdictRules rules_of(const Contest& contest, const std::vector<Item>& items) {
  VerdictRules rules{contest.policy.false_alarm_percent / 100, contest.policy.most_pairs};
  rules.confirms = contest.decides;
  rules.unseen = kProcessSpread *
                 std::sqrt(static_cast<int>(contest.keeps(0)) + static_cast<int>(contest.keeps(1)));
  const Side& baseline = *contest.sides[0];
  const Side& candidate = *contest.sides[1];
  const bool times_the_host =
      !contest.runner.options().device.is_gpu() || contest.runner.options().whole_call;
  if (!baseline.is_opperf() || !candidate.is_opperf() || baseline.name == candidate.name ||
      !times_the_host) {
    return rules;
  }
  for (const Item& item : items) {
    const double call_ns = std::min(item.timing(0).median_ns, item.timing(1).median_ns);
    rules.doubts.push_back(contest.policy.doubt_for(call_ns));
  }
  return rules;
}

/// A side's time alone is from another moment than the ratios that it stands beside.
void take_times_from_turns(const Contest& contest, Item& item) {
  if (item.duel->misses_alike || contest.runner.options().sampling.samples > 0) return;
  for (const size_t side : {0, 1}) {
    std::optional<reports::Timing>& timing = item.pass(side).timing;
    worker::Reply& pooled = item.pooled.at(side);
    if (!timing || pooled.samples_ns.empty()) continue;
    pooled.waiting_share = waiting_share_of(item.bouts);
    if (is_disturbed(pooled)) continue;
    take_figures(pooled, *timing);
    for (const reports::Ceilings& ceilings : contest.store.run().ceilings)
      place_against(ceilings, item.duel->results.at(side));
    contest.store.add(item.duel->results.at(side));
  }
}

/// A gate's results keep each side's time alone, which can contradict the ratio. Pairs from a
/// journal have no times.
void show_times_of_turns(const Item& item, reports::Comparison& comparison) {
  if (item.call_ns[0].empty()) return;
  comparison.baseline.median_ns = rounded(worker::quantile_of(item.call_ns[0], 0.5), 0.01);
  comparison.candidate.median_ns = rounded(worker::quantile_of(item.call_ns[1], 0.5), 0.01);
}

void add_finding(const Item& item, const Finding& finding, const Estimate& estimate,
                 reports::Comparison& comparison) {
  const auto ratio = [](double log_ratio) {
    const double value = std::exp(log_ratio);
    return value > 0.01 ? rounded(value, 1e-5) : value;
  };
  comparison.verdict = finding.verdict;
  comparison.ratio = ratio(estimate.centre);
  comparison.ci = {ratio(estimate.lower(0.025)), ratio(estimate.upper(0.025))};
  comparison.pairs = finding.pairs;
  std::vector<double>& pair_ratios = comparison.pair_ratios.emplace();
  for (const reports::Bout& bout : item.bouts) pair_ratios.push_back(ratio(bout.log_ratio));
  if (const double share = waiting_share_of(std::span(item.bouts).last(finding.pairs)); share >= 0)
    comparison.disturbed = share > worker::kDisturbedShare;
  if (finding.verdict != Verdict::inconclusive) return;
  comparison.detectable_percent = rounded(100 * std::expm1(finding.detectable), 0.1);
  if (finding.is_within_doubt)
    comparison.reason = "the order of linking alone can do that to so short a call";
}

}  // namespace

std::vector<reports::Comparison> compare_in_turns(const Contest& contest,
                                                  const std::vector<Entry>& entries) {
  const auto results_of = [&](const Entry& entry) {
    return Both<const reports::CaseResult*>{contest.store.find(entry.keys[0]),
                                            contest.store.find(entry.keys[1])};
  };
  std::deque<Duel> duels;
  std::vector<Item> items;
  std::vector<double> thresholds;
  for (const Entry& entry : entries) {
    const Both<const reports::CaseResult*> found = results_of(entry);
    Duel& duel = duels.emplace_back(Duel{entry.chosen, {*found[0], *found[1]}});
    try_against_each_other(contest, duel);
    for (const bool backward : {false, true}) {
      const auto blank = pair_up(duel.results.data(), &duel.results[1], backward);
      if (!blank || blank->verdict != Verdict::inconclusive) continue;
      items.push_back({&duel, backward});
      thresholds.push_back(std::log1p(contest.policy.threshold_for(*blank) / 100));
    }
  }
  contest.runner.rest(!contest.decides);

  Turns turns(contest, items);
  const std::vector<Finding> findings = find_verdicts(thresholds, rules_of(contest, items), turns);
  for (Item& item : items) take_times_from_turns(contest, item);

  std::vector<reports::Comparison> comparisons;
  size_t next = 0;
  for (size_t i = 0; i < duels.size(); ++i) {
    const Duel& duel = duels[i];
    for (const bool backward : {false, true}) {
      const size_t index = next;
      if (next < items.size() && items[next].duel == &duel && items[next].backward == backward)
        ++next;
      // A fault during the turns may have changed the results.
      auto comparison = pair_up(duel.results.data(), &duel.results[1], backward);
      if (!comparison) continue;
      if (const auto estimate = next > index ? findings[index].estimate : std::nullopt;
          estimate && items[index].has_times()) {
        add_finding(items[index], findings[index], *estimate, *comparison);
        if (contest.decides) show_times_of_turns(items[index], *comparison);
        comparison->threshold_percent = contest.policy.threshold_for(*comparison);
        if (comparison->verdict == Verdict::inconclusive && !comparison->reason && turns.ran_out())
          comparison->reason = "the time budget ran out";
        comparison->objection =
            objection_to(items[index].pass(0), items[index].pass(1), contest.policy);
      }
      if (duel.misses_alike) note_common_miss(results_of(entries[i]), backward, *comparison);
      comparisons.push_back(*comparison);
    }
  }
  return comparisons;
}

}  // namespace opperf::bench
