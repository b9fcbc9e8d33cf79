#include "reports/comparison_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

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

std::string ratio_text(double ratio) {
  return ratio >= 0.1 && ratio < 9.9995 ? fmt::format("{:.3f}", ratio) : three_digits(ratio);
}

std::string time_text(const Contestant& side) {
  if (side.median_ns) return duration_text(*side.median_ns);
  return side.status && side.status != Status::ok ? std::string(name_of(*side.status)) : "-";
}

/// Makes the entries of one run, naming only those of a case's conditions that vary within it.
class Entries {
 public:
  explicit Entries(const Run& run) {
    for (const Comparison& comparison : run.comparisons) {
      ctx_varies_ |= comparison.ctx != run.comparisons[0].ctx;
      threads_vary_ |= comparison.threads != run.comparisons[0].threads;
      cache_varies_ |= comparison.cache != run.comparisons[0].cache;
      const std::string& provider = comparison.candidate.provider;
      if (!provider.empty() && std::count(candidates_.begin(), candidates_.end(), provider) == 0)
        candidates_.push_back(provider);
    }
    names_provider_ = run.decision && candidates_.size() > 1;
  }

  const std::vector<std::string>& candidates() const { return candidates_; }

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
    Entry entry{{c.ratio ? (c.disturbed == true ? "!" : "") + ratio_text(*c.ratio) : "",
                 c.ci ? ratio_text((*c.ci)[0]) + " to " + ratio_text((*c.ci)[1]) : "",
                 time_text(c.baseline), time_text(c.candidate), c.pass, title}};
    for (const std::optional<std::string>& note : {c.objection, c.reason, weak_check_of(c)}) {
      if (note) entry.notes.push_back(*note);
    }
    if (c.ratio && c.baseline.impl && c.candidate.impl && c.baseline.impl != c.candidate.impl)
      entry.notes.push_back("implementation: " + *c.baseline.impl + " -> " + *c.candidate.impl);
    return entry;
  }

 private:
  std::vector<std::string> candidates_;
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
  return entry;
}

struct GeometricMean {
  double logs = 0;
  int count = 0;

  void add(double ratio) {
    logs += std::log(ratio);
    ++count;
  }
  std::string text() const { return count > 0 ? ratio_text(std::exp(logs / count)) : "-"; }
};

/// Adds nothing if there is no ratio.
void add_means(std::string title, const Comparisons& comparisons, ComparisonView& view) {
  struct Means {
    GeometricMean forward, backward, both;
  };
  std::map<std::string, Means> by_category;
  Means overall;
  for (const Comparison* comparison : comparisons) {
    const double ratio = comparison->ratio.value_or(0);
    if (ratio <= 0) continue;
    for (Means* means : {&by_category[comparison->category], &overall}) {
      (comparison->pass == "backward" ? means->backward : means->forward).add(ratio);
      means->both.add(ratio);
    }
  }
  if (by_category.empty()) return;
  Listing listing{
      std::move(title),
      {{"both", true}, {"forward", true}, {"backward", true}, {"ratios", true}, {"category"}}};
  const auto add = [&](const std::string& name, const Means& means) {
    listing.entries.push_back({{means.both.text(), means.forward.text(), means.backward.text(),
                                std::to_string(means.both.count), name}});
  };
  for (const auto& [category, means] : by_category)
    add(category.empty() ? "(none)" : category, means);
  add("overall", overall);
  view.listings.push_back(std::move(listing));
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
    if (group == Group::unjudged) add_means("geometric means", members, view);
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

/// A provider need not have every case, so only those with a ratio are listed.
void add_ratios(const Run& run, const Entries& entries, ComparisonView& view) {
  for (const std::string& candidate : entries.candidates()) {
    Comparisons timed;
    std::string baseline = run.sides.empty() ? "the first provider" : run.sides[0].provider;
    size_t untimed = 0;
    for (const Comparison& comparison : run.comparisons) {
      if (comparison.candidate.provider != candidate) continue;
      if (!comparison.baseline.provider.empty()) baseline = comparison.baseline.provider;
      comparison.ratio ? timed.push_back(&comparison) : static_cast<void>(++untimed);
    }
    const std::string title = fmt::format("{} over {}", candidate, baseline);
    if (untimed > 0) {
      view.legend.push_back(fmt::format("{}: no ratio for {} pass{} that not both of them timed",
                                        title, untimed, untimed == 1 ? "" : "es"));
    }
    if (timed.empty()) continue;
    Listing listing = Entries::empty_listing(title);
    for (const Comparison* comparison : timed) listing.entries.push_back(entries.of(*comparison));
    view.listings.push_back(std::move(listing));
    add_means(title + ", geometric means", timed, view);
  }
}

std::string side_text(const Run& run, const Side& side) {
  const std::string role = side.role.value_or("side");
  std::string text = role + ": " + side.provider;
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

ComparisonView view_comparisons(const Run& run) {
  ComparisonView view;
  const Entries entries(run);
  if (run.decision) {
    // Stored results have an environment each, which the lines of the sides give.
    if (run.command != "compare") view.heading = make_grid(run).heading;
    for (const Side& side : run.sides) view.heading.push_back(side_text(run, side));
    add_verdicts(run, entries, view);
  } else {
    add_ratios(run, entries, view);
  }
  for (const std::string& line : run.differences) view.heading.push_back("differs: " + line);
  view.legend.emplace_back(
      "A ratio is the candidate's time over the baseline's: above 1 is slower");
  const auto disturbed = [](const Comparison& c) { return c.ratio && c.disturbed == true; };
  if (std::any_of(run.comparisons.begin(), run.comparisons.end(), disturbed))
    view.legend.emplace_back("! marks a disturbed ratio: threads waited for a CPU");
  return view;
}

}  // namespace opperf::reports
