#include "bench/measure/contest.h"

#include <algorithm>
#include <cmath>

#include "bench/measure/case_result.h"
#include "bench/operands/operand_store.h"
#include "bench/verdict/verdicts.h"
#include "bench/worker/statistics.h"
#include "reports/units.h"

namespace opperf::bench {
namespace {

using reports::PassResult;
using reports::Verdict;

/// One pass of one case.
struct Item {
  const Entry* entry;
  bool backward;
  std::vector<Bout> bouts;

  PassResult& pass(size_t side) const {
    reports::CaseResult& result = *entry->results.at(side);
    return backward ? result.backward : result.forward;
  }
  bool has_times() const { return pass(0).timing && pass(1).timing; }
  Both<double> call_ns() const {
    const auto median = [this](size_t side) {
      return pass(side).timing.value_or(reports::Timing{}).median_ns;
    };
    return {median(0), median(1)};
  }
};

class Turns : public PairSource {
 public:
  Turns(const Contest& contest, std::vector<Item>& items)
      : contest_(contest),
        items_(items),
        operands_(contest.options.seed),
        budget_(contest.policy.time_budget_seconds) {}

  std::vector<std::optional<double>> measure_pair(const std::vector<size_t>& wanted) override {
    // A process has one thread count.
    std::map<int, std::map<const Entry*, std::vector<Item*>>> groups;
    for (const size_t index : wanted) {
      Item& item = items_[index];
      groups[item.entry->results[0]->threads][item.entry].push_back(&item);
    }
    for (const auto& [threads, by_entry] : groups) {
      // What ran before a case leaves its mark on the heap, so that changes from pair to pair.
      std::vector<const std::vector<Item*>*> order;
      for (const auto& member : by_entry) order.push_back(&member.second);
      std::shuffle(order.begin(), order.end(), random_);
      ProcessPair pair(contest_.sides, threads, operands_.memory(), random_);
      for (const std::vector<Item*>* passes : order) measure_case(pair, *passes);
    }
    std::vector<std::optional<double>> figures(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (const Item& item = items_[wanted[i]]; item.has_times())
        figures[i] = item.bouts.back().log_ratio;
    }
    return figures;
  }

  bool has_time() override {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - contest_.start;
    // This is first asked after the first look, which shows what the suite costs.
    if (!budget_) budget_ = std::max(60.0, 3 * spent.count());
    ran_out_ = spent.count() >= *budget_;
    return !ran_out_;
  }

  void announce(size_t items, int pairs, bool confirming) override {
    const char* what = confirming ? "confirming " : "timing ";
    contest_.notify(cat(what, items, items == 1 ? " pass" : " passes", " in ", pairs,
                        " fresh pairs of processes"));
  }

  bool ran_out() const { return ran_out_; }

 private:
  /// `passes` holds the forward pass, the backward one, or both in that order.
  void measure_case(ProcessPair& pair, const std::vector<Item*>& passes) {
    const Entry& entry = *passes[0]->entry;
    bool backward = false;
    const auto end = [&](size_t side, reports::Status status, const std::string& reason) {
      reports::CaseResult& result = *entry.results.at(side);
      end_pass(backward ? result.backward : result.forward, status,
               "during the paired turns: " + reason);
      end_pass(result.backward, reports::Status::skipped, "the forward pass failed");
    };
    try {
      const Layout layout = operands_.lay_out(*entry.chosen);
      pair.prepare(spec_of(layout, contest_.options, entry.results[0]->threads),
                   contest_.options.timeout_seconds);
      pair.ready(false);
      for (Item* item : passes) {
        backward = item->backward;
        if (backward) pair.ready(true);
        item->bouts.push_back(pair.take_turns(item->call_ns()));
      }
    } catch (const SideFault& fault) {
      end(fault.side(), fault.status(), fault.what());
    } catch (const OutOfMemory& error) {
      for (const size_t side : {0, 1}) end(side, reports::Status::skipped, error.what());
    }
  }

  const Contest& contest_;
  std::vector<Item>& items_;
  OperandStore operands_;
  std::mt19937_64 random_{std::random_device()()};
  std::optional<double> budget_;
  bool ran_out_ = false;
};

/// A pair of processes is one sample. These are the last `pairs`, which the ratio comes from.
reports::Timing timing_in_turns(const Item& item, size_t side, int pairs) {
  worker::Reply reply{.calls_per_sample = item.bouts.back().calls_per_sample.at(side)};
  std::vector<double> shares;
  for (const Bout& bout : std::span(item.bouts).last(pairs)) {
    reply.samples_ns.push_back(bout.median_ns.at(side));
    shares.push_back(bout.waiting_share);
  }
  std::sort(shares.begin(), shares.end());
  reply.waiting_share = worker::quantile(shares, 0.5);
  const reports::Timing checked = item.pass(side).timing.value_or(reports::Timing{});
  reports::Timing timing = timing_of(reply, checked.first_call_ns);
  timing.gpu = checked.gpu;
  return timing;
}

double rounded(double value, double step) {
  return std::round(value / step) / std::round(1 / step);
}

VerdictRules rules_of(const Contest& contest, const std::vector<Item>& items) {
  VerdictRules rules{contest.policy.false_alarm_percent / 100, contest.policy.most_pairs};
  const Side& baseline = *contest.sides[0];
  const Side& candidate = *contest.sides[1];
  const bool times_the_host = !contest.options.device.is_gpu() || contest.options.whole_call;
  if (!baseline.is_opperf() || !candidate.is_opperf() || baseline.name == candidate.name ||
      !times_the_host) {
    return rules;
  }
  for (const Item& item : items) {
    const double call_ns = item.call_ns()[0];
    rules.doubts.push_back(std::log1p(contest.policy.placement_ns / std::max(call_ns, 1.0)));
  }
  return rules;
}

void add_finding(const Finding& finding, const Estimate& estimate,
                 reports::Comparison& comparison) {
  const auto ratio = [](double log_ratio) {
    const double value = std::exp(log_ratio);
    return value > 0.01 ? rounded(value, 1e-5) : value;
  };
  comparison.verdict = finding.verdict;
  comparison.ratio = ratio(estimate.centre);
  comparison.ci = {ratio(estimate.lower(0.025)), ratio(estimate.upper(0.025))};
  comparison.pairs = finding.pairs;
  if (finding.verdict == Verdict::inconclusive)
    comparison.detectable_percent = rounded(100 * std::expm1(finding.detectable), 0.1);
}

}  // namespace

std::vector<reports::Comparison> compare_in_turns(const Contest& contest,
                                                  const std::vector<Entry>& entries) {
  std::vector<Item> items;
  std::vector<double> thresholds;
  for (const Entry& entry : entries) {
    for (const bool backward : {false, true}) {
      const std::optional<reports::Comparison> blank =
          pair_up(entry.results[0], entry.results[1], backward);
      if (!blank || blank->verdict != Verdict::inconclusive) continue;
      items.push_back({&entry, backward});
      thresholds.push_back(std::log1p(contest.policy.threshold_for(*blank) / 100));
    }
  }
  Turns turns(contest, items);
  const std::vector<Finding> findings = find_verdicts(thresholds, rules_of(contest, items), turns);

  std::vector<reports::Comparison> comparisons;
  size_t next = 0;
  for (const Entry& entry : entries) {
    for (const bool backward : {false, true}) {
      const size_t index = next;
      if (next < items.size() && items[next].entry == &entry && items[next].backward == backward)
        ++next;
      // A fault during the turns may have changed the results.
      std::optional<reports::Comparison> comparison =
          pair_up(entry.results[0], entry.results[1], backward);
      if (!comparison) continue;
      if (const std::optional<Estimate> estimate =
              next > index ? findings[index].estimate : std::nullopt;
          estimate && items[index].has_times()) {
        add_finding(findings[index], *estimate, *comparison);
        comparison->threshold_percent = contest.policy.threshold_for(*comparison);
        if (comparison->verdict == Verdict::inconclusive && turns.ran_out())
          comparison->reason = "the time budget ran out";
        if (comparison->verdict == Verdict::inconclusive && findings[index].is_within_doubt)
          comparison->reason = "the order of linking alone can do that to so short a call";
        for (const size_t side : {0, 1}) {
          const reports::Timing timing = timing_in_turns(items[index], side, findings[index].pairs);
          (side == 0 ? comparison->baseline : comparison->candidate).median_ns = timing.median_ns;
          comparison->disturbed = timing.disturbed;
          if (contest.replaces_times) items[index].pass(side).timing = timing;
        }
      }
      comparisons.push_back(*comparison);
    }
  }
  return comparisons;
}

}  // namespace opperf::bench
