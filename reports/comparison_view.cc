#include "reports/comparison_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "reports/cause_view.h"
#include "reports/means.h"
#include "reports/remarks.h"
#include "reports/series.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

using Comparisons = std::vector<const Comparison*>;

/// In the order in which they are shown.
enum class Group : uint8_t {
  fault,
  objected,
  missing,
  regressed,
  uncompared,
  inconclusive,
  unjudged,
  waived,
  improved,
  added,
  unchanged
};
constexpr std::array<const char*, 11> kGroupTitles = {
    "wrong or crashed", "less accurate or different",
    "missing",          "regressed",
    "not compared",     "inconclusive",
    "no verdict",       "waived",
    "improved",         "new",
    "unchanged"};

/// The heading has all the differences; beside a regression they are a reminder.
constexpr size_t kMostDifferenceBytes = 240;

Group group_of(const Run& run, const Comparison& comparison) {
  if (comparison.waiver) return Group::waived;
  if (comparison.has_fault()) return Group::fault;
  if (comparison.objection) return Group::objected;
  switch (comparison.verdict) {
    case Verdict::missing:
      return Group::missing;
    case Verdict::regressed:
      return Group::regressed;
    case Verdict::improved:
      return Group::improved;
    case Verdict::added:
      return Group::added;
    case Verdict::uncompared:
      return Group::uncompared;
    case Verdict::unchanged:
      return Group::unchanged;
    case Verdict::inconclusive:
      break;
  }
  const bool judged = run.command != "compare" || comparison.threshold_percent;
  return judged ? Group::inconclusive : Group::unjudged;
}

std::string time_text(const Contestant& side) {
  if (side.median_ns) return duration_text(*side.median_ns);
  return side.status && side.status != Status::ok ? std::string(name_of(*side.status)) : "-";
}

/// Makes the entries of one run, naming only those of a case's conditions that vary within it.
class Entries {
 public:
  explicit Entries(const Run& run) {
    std::set<std::string> candidates;
    for (const Comparison& comparison : run.comparisons) {
      ctx_varies_ |= comparison.ctx != run.comparisons[0].ctx;
      threads_vary_ |= comparison.threads != run.comparisons[0].threads;
      cache_varies_ |= comparison.cache != run.comparisons[0].cache;
      if (!comparison.candidate.provider.empty()) candidates.insert(comparison.candidate.provider);
    }
    names_provider_ = candidates.size() > 1;
    for (const CaseResult& result : run.results) {
      if (result.shrunk_from) shrunk_from_[result.id] = *result.shrunk_from;
    }
  }

  static Listing empty_listing(std::string title) {
    return {std::move(title),
            {{"ratio", true},
             {"interval", true},
             {"baseline", true},
             {"candidate", true},
             {"pass"},
             {"case"}}};
  }

  Entry of(const Comparison& c) const {
    std::string title = c.id;
    if (names_provider_) title += " by " + (c.candidate.status ? c.candidate : c.baseline).provider;
    if (ctx_varies_) title += " on " + c.ctx;
    if (threads_vary_ && c.threads > 0)
      title += fmt::format(" with {} thread{}", c.threads, c.threads == 1 ? "" : "s");
    if (cache_varies_) title += " " + c.cache;
    Entry entry{{marked_ratio_text(c), interval_text(c), time_text(c.baseline),
                 time_text(c.candidate), c.pass, title}};
    for (const std::optional<std::string>& note : {c.objection, c.reason, weak_check_of(c)}) {
      if (note) entry.notes.push_back(*note);
    }
    if (c.ratio && c.baseline.impl && c.candidate.impl && c.baseline.impl != c.candidate.impl)
      entry.notes.push_back("implementation: " + *c.baseline.impl + " -> " + *c.candidate.impl);
    if (const auto sizes = shrunk_from_.find(c.id); sizes != shrunk_from_.end())
      entry.notes.push_back("shrunk from " + sizes->second);
    return entry;
  }

 private:
  std::map<std::string, std::string> shrunk_from_;
  bool names_provider_ = false;
  bool ctx_varies_ = false;
  bool threads_vary_ = false;
  bool cache_varies_ = false;
};

Entry judged_entry(const Run& run, const Entries& entries, const Comparison& comparison) {
  Entry entry = entries.of(comparison);
  if (comparison.waiver) {
    entry.notes.insert(
        entry.notes.begin(),
        fmt::format("{}, waived: {}", name_of(comparison.verdict), *comparison.waiver));
  }
  if (comparison.verdict == Verdict::regressed && !run.differences.empty()) {
    entry.notes.push_back(
        clipped(fmt::format("the sides differ in {}", fmt::join(run.differences, "; ")),
                kMostDifferenceBytes));
  }
  if (comparison.verdict == Verdict::regressed || comparison.verdict == Verdict::missing)
    entry.command = comparison.reproduce;
  entry.explain = comparison.explain;
  return entry;
}

void add_detectable(const Comparisons& members, Listing& listing, ComparisonView& view) {
  constexpr ptrdiff_t kAfterInterval = 2;
  listing.columns.insert(listing.columns.begin() + kAfterInterval, {"detectable", true});
  for (size_t i = 0; i < members.size(); ++i) {
    const std::optional<double> percent = members[i]->detectable_percent;
    std::vector<std::string>& cells = listing.entries[i].cells;
    cells.insert(cells.begin() + kAfterInterval, percent ? three_digits(*percent) + "%" : "");
  }
  view.legend.emplace_back("detectable is the smallest slowdown that would show through the noise");
}

void add_verdicts(const Run& run, const Entries& entries, ComparisonView& view) {
  std::map<Group, Comparisons> groups;
  for (const Comparison& comparison : run.comparisons)
    groups[group_of(run, comparison)].push_back(&comparison);
  for (auto& [group, members] : groups) {
    const double sign = group == Group::improved ? -1 : 1;
    std::stable_sort(members.begin(), members.end(), [&](const auto* a, const auto* b) {
      return sign * a->ratio.value_or(HUGE_VAL) > sign * b->ratio.value_or(HUGE_VAL);
    });
    if (group == Group::unjudged) {
      if (auto means = means_listing("geometric means", members))
        view.listings.push_back(std::move(*means));
    }
    Listing listing = Entries::empty_listing(
        fmt::format("{} {}", members.size(), kGroupTitles.at(static_cast<size_t>(group))));
    // A few inconclusive cases deserve a look; in a comparison that passed, most may be.
    const bool is_many = members.size() > 10;
    listing.is_minor = group == Group::unchanged || (is_many && group >= Group::inconclusive);
    for (const Comparison* member : members)
      listing.entries.push_back(judged_entry(run, entries, *member));
    if (group == Group::inconclusive) add_detectable(members, listing, view);
    view.listings.push_back(std::move(listing));
  }
}

std::string side_text(const Run& run, const Side& side) {
  const std::string role = side.role.value_or("side");
  std::string text = role + ": " + side.provider;
  if (side.source) text += " (" + *side.source + ")";
  for (const auto& [key, value] : side.variables) text += fmt::format(" {}={}", key, value);
  if (const auto file = run.settings.find(role + "_file"); file != run.settings.end())
    text += " in " + file->second;
  if (side.environment) {
    const std::string machine = side.environment->gpu.value_or(side.environment->cpu);
    text += " (" + (machine.empty() ? "an unnamed machine" : machine) + ")";
  }
  return text;
}

}  // namespace

std::string clipped(std::string text, size_t most) {
  if (text.size() <= most) return text;
  while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xC0U) == 0x80U) --most;
  text.resize(most);
  return text + "...";
}

std::string marked_ratio_text(const Comparison& comparison) {
  if (!comparison.ratio) return "";
  return (is_disturbed_ratio(comparison) ? "!" : "") + ratio_text(*comparison.ratio);
}

std::string interval_text(const Comparison& comparison) {
  if (!comparison.ci) return "";
  return ratio_text((*comparison.ci)[0]) + " to " + ratio_text((*comparison.ci)[1]);
}

bool is_disturbed_ratio(const Comparison& comparison) {
  return comparison.ratio && comparison.disturbed == true;
}

ComparisonView view_comparisons(const Run& run) {
  ComparisonView view;
  // Stored results have an environment each, which the lines of the sides give.
  if (run.command != "compare") view.heading = make_grid(run).heading;
  for (const Side& side : run.sides) view.heading.push_back(side_text(run, side));
  for (std::string& line : caveats_of(run)) view.heading.push_back(std::move(line));
  if (run.bisection) view.listings.push_back(bisection_listing(*run.bisection));
  add_verdicts(run, Entries(run), view);
  for (const std::string& line : run.differences) view.heading.push_back("differs: " + line);
  view.legend.emplace_back(
      "A ratio is the candidate's time over the baseline's: above 1 is slower");
  if (std::any_of(run.comparisons.begin(), run.comparisons.end(), is_disturbed_ratio))
    view.legend.emplace_back(kDisturbedRatioMark);
  for (std::string& line : notes_of(run)) view.legend.push_back(std::move(line));
  return view;
}

}  // namespace opperf::reports
