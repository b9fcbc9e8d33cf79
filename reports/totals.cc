#include "reports/totals.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reports/remarks.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

/// How often the model runs each pass of each case.
class Counts {
 public:
  void add(const CaseResult& result, int64_t count) {
    counts_[result.id] = {count, result.backward_count.value_or(count)};
  }
  int64_t of(const std::string& id, bool backward) const {
    const auto found = counts_.find(id);
    return found == counts_.end() ? 0 : found->second.at(backward ? 1 : 0);
  }
  int64_t of(const Comparison& comparison) const {
    return of(comparison.id, comparison.pass == "backward");
  }

 private:
  std::map<std::string, std::array<int64_t, 2>> counts_;
};

std::string name_of(const Total& total, bool names_threads, bool names_cache) {
  return total.side.value_or(total.provider) +
         (names_threads ? fmt::format(" on {} threads", total.threads) : "") +
         (names_cache ? fmt::format(" with {} caches", total.cache) : "");
}

bool is_part_of(const Total& total, const CaseResult& result) {
  return result.provider == total.provider && result.side == total.side &&
         result.threads == total.threads && result.cache == total.cache;
}

/// Lines for the few cases that make up most of a change, if any moved beyond doubt.
void name_causes(std::vector<std::pair<double, const Comparison*>> changes, double baseline_ns,
                 const Counts& counts, Total& total) {
  const double sign = total.ratio.value_or(1) >= 1 ? 1 : -1;
  std::erase_if(changes, [&](const auto& change) {
    return change.second->verdict != (sign > 0 ? Verdict::regressed : Verdict::improved);
  });
  std::stable_sort(changes.begin(), changes.end(),
                   [&](const auto& a, const auto& b) { return sign * a.first > sign * b.first; });
  changes.resize(std::min(changes.size(), kMostNamed));
  for (const auto& [ns, comparison] : changes) {
    total.summary.push_back(fmt::format("{:+.1f}% of the total comes from {} x {} {}",
                                        100 * ns / baseline_ns, counts.of(*comparison),
                                        comparison->id, comparison->pass));
  }
}

void add_ratio(const Run& run, const Counts& counts, const std::string& name, Total& total) {
  double baseline_ns = 0;
  double candidate_ns = 0;
  std::array<double, 2> bounds{};
  bool has_bounds = true;
  int64_t unpaired = 0;
  std::vector<std::pair<double, const Comparison*>> changes;
  for (const Comparison& comparison : run.comparisons) {
    if (comparison.threads != total.threads || comparison.cache != total.cache ||
        counts.of(comparison) == 0)
      continue;
    if (total.side ? total.side != "candidate" : comparison.candidate.provider != total.provider)
      continue;
    if (!comparison.ratio || !comparison.baseline.median_ns) {
      ++unpaired;
      continue;
    }
    const double weight =
        static_cast<double>(counts.of(comparison)) * *comparison.baseline.median_ns;
    baseline_ns += weight;
    candidate_ns += weight * *comparison.ratio;
    changes.emplace_back(weight * (*comparison.ratio - 1), &comparison);
    has_bounds &= comparison.ci.has_value();
    for (size_t i = 0; i < 2 && comparison.ci; ++i) bounds.at(i) += weight * comparison.ci->at(i);
  }
  if (baseline_ns <= 0) return;
  const double change = 100 * (candidate_ns / baseline_ns - 1);
  total.ratio = candidate_ns / baseline_ns;
  std::string line =
      fmt::format("{} {} {:.1f}% {} the model's operator time", name,
                  change >= 0 ? "adds" : "takes", std::abs(change), change >= 0 ? "to" : "off");
  if (has_bounds) {
    total.ci = {bounds[0] / baseline_ns, bounds[1] / baseline_ns};
    line += fmt::format(" ({:+.1f}% to {:+.1f}%)", 100 * (bounds[0] / baseline_ns - 1),
                        100 * (bounds[1] / baseline_ns - 1));
  }
  if (unpaired > 0)
    line += fmt::format(", leaving out {} {} that one side lacks", unpaired,
                        unpaired == 1 ? "pass" : "passes");
  total.summary.push_back(line);
  name_causes(changes, baseline_ns, counts, total);
}

}  // namespace

std::string passes_text(double forward_ns, double backward_ns) {
  if (backward_ns == 0) return duration_text(forward_ns) + " forward";
  return (forward_ns == 0 ? "" : duration_text(forward_ns) + " forward and ") +
         duration_text(backward_ns) + " backward";
}

std::optional<std::string> doubt_of(const Run& run, const Total& total) {
  constexpr double kNotableShare = 0.1;
  double disturbed_ns = 0;
  std::pair<double, std::string> worst;
  for (const CaseResult& result : run.results) {
    if (!is_part_of(total, result)) continue;
    const int64_t count = result.count.value_or(0);
    for (const auto& [pass, calls] : {std::pair(&result.forward, count),
                                      {&result.backward, result.backward_count.value_or(count)}}) {
      if (!pass->timing || pass->timing->disturbed != true) continue;
      const double ns = static_cast<double>(calls) * pass->timing->median_ns;
      disturbed_ns += ns;
      worst = std::max(worst, std::pair(ns, result.id));
    }
  }
  const double share = disturbed_ns / (total.forward_ns + total.backward_ns);
  if (!(share >= kNotableShare)) return std::nullopt;
  return fmt::format(
      "{:.0f}% of that total was timed while threads waited for a CPU, and may be far too high; "
      "the largest part is {}",
      100 * share, worst.second);
}

std::vector<Total> totals_of(const Run& run) {
  std::vector<Total> totals;
  if (run.command == "verify") return totals;
  Counts counts;
  for (const CaseResult& result : run.results) {
    if (!result.count) continue;
    const int64_t count = *result.count;
    counts.add(result, count);
    const int64_t backward_count = counts.of(result.id, true);
    auto total = std::find_if(totals.begin(), totals.end(),
                              [&](const Total& other) { return is_part_of(other, result); });
    if (total == totals.end())
      total = totals.insert(total, {result.provider, result.side, result.threads, result.cache});
    total->calls += count;
    const auto lacks_time = [](const PassResult& pass) {
      return !pass.timing && !is_absent(pass.status);
    };
    total->calls_without_time +=
        lacks_time(result.forward) ? count : (lacks_time(result.backward) ? backward_count : 0);
    if (result.forward.timing)
      total->forward_ns += static_cast<double>(count) * result.forward.timing->median_ns;
    if (result.backward.timing)
      total->backward_ns += static_cast<double>(backward_count) * result.backward.timing->median_ns;
  }
  const bool names_threads = std::any_of(totals.begin(), totals.end(), [&](const Total& total) {
    return total.threads != totals[0].threads;
  });
  const bool names_cache = std::any_of(totals.begin(), totals.end(), [&](const Total& total) {
    return total.cache != totals[0].cache;
  });
  for (Total& total : totals) {
    const std::string name = name_of(total, names_threads, names_cache);
    total.summary.push_back(
        fmt::format("{}: {} calls take {}{}", name, total.calls,
                    passes_text(total.forward_ns, total.backward_ns),
                    total.calls_without_time > 0
                        ? fmt::format(", but {} of them lack a time", total.calls_without_time)
                        : ""));
    if (const auto doubt = doubt_of(run, total)) total.summary.push_back(*doubt);
    add_ratio(run, counts, name, total);
  }
  return totals;
}

std::vector<std::string> totals_text(const Run& run) {
  std::vector<std::string> lines;
  for (const Total& total : totals_of(run))
    lines.insert(lines.end(), total.summary.begin(), total.summary.end());
  return lines;
}

}  // namespace opperf::reports
