#include "reports/cause_view.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "reports/units.h"

namespace opperf::reports {
namespace {

constexpr size_t kMostFunctions = 12;
constexpr size_t kMostNameBytes = 160;

using Spelling = std::string (*)(double);

Entry entry_of(const Amount& amount, Spelling spell) {
  const auto text = [&](const std::optional<double>& value) {
    if (!value) return std::string("-");
    return *value == 0 ? std::string("0") : spell(*value);
  };
  const double change = amount.change();
  const bool differs = amount.baseline && amount.candidate && change != 0;
  return {{text(amount.baseline), text(amount.candidate),
           differs ? (change > 0 ? "+" : "-") + spell(std::abs(change)) : "",
           clipped(amount.name, kMostNameBytes)}};
}

Listing empty_listing(const char* title, const char* last_column) {
  return {title, {{"baseline", true}, {"candidate", true}, {"change", true}, {last_column}}};
}

}  // namespace

ComparisonView view_explanation(const Run& run, const Explanation& explanation) {
  ComparisonView view{.heading = explanation.findings, .legend = explanation.notes};
  Listing counts = empty_listing("in one call", "what");
  for (const Amount& amount : explanation.counts)
    counts.entries.push_back(
        entry_of(amount, amount.name.starts_with("bytes") ? bytes_text : three_digits));
  Listing functions = empty_listing("time in one call, of all threads together", "function");
  const std::vector<Amount>& all = explanation.functions;
  for (const Amount& amount : std::span(all).first(std::min(all.size(), kMostFunctions)))
    functions.entries.push_back(entry_of(amount, duration_text));
  for (const Listing& listing : {counts, functions}) {
    if (!listing.entries.empty()) view.listings.push_back(listing);
  }
  for (std::string& line : view_comparisons(run).heading) view.legend.push_back(std::move(line));
  return view;
}

Listing bisection_listing(const Bisection& bisection) {
  Listing listing{
      "commits that were tried",
      {{"place", true}, {"commit"}, {"against"}, {"ratio", true}, {"interval"}, {"subject"}}};
  std::vector<BisectionStep> steps = bisection.steps;
  std::ranges::stable_sort(steps, {}, &BisectionStep::position);
  for (const BisectionStep& step : steps) {
    Entry& entry = listing.entries.emplace_back();
    entry.cells = {std::to_string(step.position),  short_commit(step.commit),
                   short_commit(step.against),     step.ratio ? ratio_text(*step.ratio) : "skipped",
                   interval_text({.ci = step.ci}), step.subject};
    if (step.skipped) entry.notes = {*step.skipped};
  }
  return listing;
}

}  // namespace opperf::reports
