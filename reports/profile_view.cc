#include "reports/profile_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "reports/remarks.h"
#include "reports/totals.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

std::string time_text(const std::optional<double>& ns) { return ns ? duration_text(*ns) : "-"; }

std::string percent_text(const std::optional<double>& share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "";
}

std::optional<double> share_of(const std::optional<double>& part,
                               const std::optional<double>& whole) {
  return part && whole && *whole > 0 ? std::optional(*part / *whole) : std::nullopt;
}

struct ProfileField {
  Column column;
  std::function<std::string(const ProfileRow&)> text;
};

std::vector<ProfileField> fields_of(const Profile& profile) {
  using Row = const ProfileRow&;
  double recorded_ns = 0;
  for (Row row : profile.operators) recorded_ns += row.recorded_ns.value_or(0);
  return {{{"share", true}, [](Row row) { return percent_text(row.share); }},
          {{"forward", true}, [](Row row) { return time_text(row.forward_ns); }},
          {{"backward", true}, [](Row row) { return time_text(row.backward_ns); }},
          {{"recorded", true}, [](Row row) { return time_text(row.recorded_ns); }},
          {{"its share", true},
           [=](Row row) { return percent_text(share_of(row.recorded_ns, recorded_ns)); }},
          {{"of ceiling", true}, [](Row row) { return percent_text(row.of_ceiling); }},
          {{"bound"}, [](Row row) { return row.bound.value_or(""); }},
          {{"gain there", true}, [](Row row) { return percent_text(row.ceiling_gain); }},
          {{"fastest"}, [](Row row) { return row.fastest.value_or(""); }},
          {{"gain on it", true}, [](Row row) { return percent_text(row.fastest_gain); }},
          {{"memory", true},
           [](Row row) {
             return row.peak_bytes ? bytes_text(static_cast<double>(*row.peak_bytes)) : "";
           }},
          {{"calls", true}, [](Row row) { return std::to_string(row.calls); }}};
}

/// Has only the columns in which some row has a value. A node's name stands under its case.
Listing listing_of(const std::string& title, const Profile& profile,
                   const std::vector<ProfileRow>& rows, bool are_nodes) {
  std::vector<ProfileField> fields = fields_of(profile);
  std::erase_if(fields, [&](const ProfileField& field) {
    return std::ranges::all_of(rows, [&](const ProfileRow& row) {
      const std::string text = field.text(row);
      return text.empty() || text == "-" || text == "1";
    });
  });
  const bool names_beside = are_nodes && profile.whole_forward_ns;
  if (names_beside) fields.push_back({{"node"}, [](const ProfileRow& row) { return row.name; }});
  fields.push_back({{are_nodes ? "case" : "operator"},
                    [](const ProfileRow& row) { return row.id.value_or(row.op.value_or("")); }});
  Listing listing{title};
  for (const ProfileField& field : fields) listing.columns.push_back(field.column);
  for (const ProfileRow& row : rows) {
    Entry& entry = listing.entries.emplace_back();
    for (const ProfileField& field : fields) entry.cells.push_back(field.text(row));
    if (are_nodes && !names_beside) entry.notes = {row.name};
  }
  return listing;
}

Listing unmapped_listing(const Profile& profile) {
  Listing listing{
      "not mapped, or without a time",
      {{"calls", true}, {"of calls", true}, {"of recorded time", true}, {"operator"}, {"reason"}}};
  for (const ProfileRow& row : profile.unmapped) {
    listing.entries.push_back(
        {{std::to_string(row.calls), percent_text(share_of(row.calls, profile.calls)),
          percent_text(share_of(row.recorded_ns, profile.recorded_ns)), row.name,
          row.reason.value_or("")}});
  }
  return listing;
}

std::vector<std::string> totals_text(const Profile& profile) {
  std::vector<std::string> lines = {
      fmt::format("{} of {} calls are mapped ({}){}", profile.mapped_calls, profile.calls,
                  percent_text(share_of(profile.mapped_calls, profile.calls)),
                  profile.views > 0
                      ? fmt::format(", and {} that move no data are left out", profile.views)
                      : ""),
  };
  if (!profile.whole_forward_ns) return lines;
  const double whole_ns =
      (profile.forward_ns ? *profile.whole_forward_ns : 0) + profile.whole_backward_ns.value_or(0);
  lines.push_back(
      fmt::format("the whole graph takes {}, and {} at its peak; the nodes "
                  "are {} of that, and sums of gradients {}",
                  passes_text(*profile.whole_forward_ns, profile.whole_backward_ns.value_or(0)),
                  bytes_text(static_cast<double>(profile.peak_bytes.value_or(0))),
                  percent_text(share_of(
                      profile.forward_ns.value_or(0) + profile.backward_ns.value_or(0), whole_ns)),
                  percent_text(share_of(profile.between_ns.value_or(0), whole_ns))));
  return lines;
}

}  // namespace

ComparisonView view_profile(const Run& run, const Profile& profile, size_t most_nodes) {
  const Grid grid = make_grid(run);
  ComparisonView view{grid.heading};
  // The findings name the libraries that were timed, which need not be ours.
  if (!profile.findings.empty())
    std::erase_if(view.heading,
                  [](const std::string& line) { return line.starts_with("opperf "); });
  view.heading.insert(view.heading.end(), profile.findings.begin(), profile.findings.end());
  view.heading.insert(view.heading.begin(), fmt::format("{} ({})", profile.model, profile.format));
  std::vector<ProfileRow> nodes = profile.nodes;
  std::stable_sort(nodes.begin(), nodes.end(), [](const ProfileRow& a, const ProfileRow& b) {
    return a.total_ns() > b.total_ns();
  });
  const char* kind = profile.whole_forward_ns ? "node" : "case";
  const std::string title = nodes.size() > most_nodes ? fmt::format("the {} costliest of {} {}s",
                                                                    most_nodes, nodes.size(), kind)
                                                      : fmt::format("by {}", kind);
  nodes.resize(std::min(nodes.size(), most_nodes));
  view.listings = {listing_of("by operator", profile, profile.operators, false),
                   listing_of(title, profile, nodes, true)};
  if (!profile.unmapped.empty()) view.listings.push_back(unmapped_listing(profile));
  view.legend = profile.notes;
  for (std::string& line : reasons_of(run)) view.legend.push_back(std::move(line));
  const auto is_disturbed = [](const CaseResult& result) {
    return result.forward.timing && result.forward.timing->disturbed == true;
  };
  if (std::any_of(run.results.begin(), run.results.end(), is_disturbed))
    view.legend.emplace_back("threads waited for a CPU, so times may be far too high");
  for (std::string& line : totals_text(profile)) view.legend.push_back(std::move(line));
  return view;
}

}  // namespace opperf::reports
