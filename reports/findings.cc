#include "reports/findings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "reports/remarks.h"
#include "reports/totals.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

using Gain = std::optional<double> ProfileRow::*;

std::string kernels_text(const Side& side) {
  std::vector<std::string> libraries;
  libraries.reserve(side.libraries.size());
  for (const auto& [name, version] : side.libraries)
    libraries.push_back(fmt::format("{} {}", name, version));
  const std::string whose =
      side.provider == "native" ? "opperf's own kernels" : "the kernels of " + side.provider;
  return libraries.empty() ? whose : fmt::format("{} ({})", whose, fmt::join(libraries, ", "));
}

std::string time_text(const Profile& profile) {
  std::vector<std::string> shares;
  for (const ProfileRow& row :
       std::span(profile.operators).first(std::min(kMostNamed, profile.operators.size()))) {
    if (row.share) shares.push_back(fmt::format("{} {:.0f}%", row.name, 100 * *row.share));
  }
  std::vector<std::string> untimed;
  // A graph that ran as a whole has times even for the nodes that have no case.
  if (!profile.whole_forward_ns) {
    for (const ProfileRow& row : profile.unmapped) untimed.push_back(row.name);
  }
  return fmt::format("the calls take {}: {}{}{}",
                     passes_text(profile.forward_ns.value_or(0), profile.backward_ns.value_or(0)),
                     fmt::join(shares, ", "), untimed.empty() ? "" : "; that leaves out calls of ",
                     first_few(untimed));
}

/// Names the operator whose replay falls furthest short of its recorded time, if that matters.
std::optional<std::string> gap_text(const Profile& profile, double recorded_ns) {
  constexpr double kNotableShare = 0.05;
  const auto gap = [](const ProfileRow& row) {
    return row.recorded_ns.value_or(0) - row.total_ns();
  };
  const ProfileRow* worst = nullptr;
  for (const ProfileRow& row : profile.operators) {
    if (!row.share || gap(row) < std::max(row.total_ns(), kNotableShare * recorded_ns)) continue;
    if (worst == nullptr || gap(row) > gap(*worst)) worst = &row;
  }
  if (worst == nullptr) return std::nullopt;
  return fmt::format(
      "{} took {:.1f} times as long in the trace; on the same machine and kernels, the usual "
      "causes are page faults and other load",
      worst->name, 1 + gap(*worst) / worst->total_ns());
}

/// The row with the most to gain, and the sum over all.
std::pair<const ProfileRow*, double> best_of(const Profile& profile, Gain gain) {
  const ProfileRow* best = nullptr;
  double total = 0;
  for (const ProfileRow& row : profile.nodes) {
    total += (row.*gain).value_or(0);
    if (row.*gain > (best != nullptr ? best->*gain : 0)) best = &row;
  }
  return {best, total};
}

}  // namespace

std::vector<std::string> findings_of(const Run& run, const Profile& profile) {
  std::vector<std::string> lines = {"timed on " + kernels_text(run.sides.at(0))};
  for (const Side& side : std::span(run.sides).subspan(1))
    lines.push_back("compared with " + kernels_text(side));
  if (!profile.forward_ns && !profile.backward_ns) return lines;
  lines.push_back(time_text(profile));
  const std::vector<Total> totals = totals_of(run);
  for (const Total& total : totals) {
    if (total.provider != profile.provider || profile.whole_forward_ns) continue;
    if (const auto doubt = doubt_of(run, total)) lines.push_back(*doubt);
  }
  double recorded_ns = 0;
  for (const ProfileRow& row : profile.operators) recorded_ns += row.recorded_ns.value_or(0);
  if (recorded_ns > 0) {
    lines.push_back(fmt::format(
        "the trace recorded {} for those calls, which is {:.1f}% of its operators' time",
        duration_text(recorded_ns), 100 * recorded_ns / profile.recorded_ns.value_or(recorded_ns)));
    if (const auto gap = gap_text(profile, recorded_ns)) lines.push_back(*gap);
  }
  if (const auto [row, total] = best_of(profile, &ProfileRow::ceiling_gain); row != nullptr) {
    lines.push_back(
        fmt::format("at the machine's ceilings they would take {:.0f}% less, and {:.0f}% less from "
                    "this case alone: {}",
                    100 * total, 100 * row->ceiling_gain.value_or(0), row->id.value_or(row->name)));
  }
  if (const auto [row, total] = best_of(profile, &ProfileRow::fastest_gain); row != nullptr) {
    lines.push_back(
        fmt::format("each on its fastest side they would take {:.0f}% less, and {:.0f}% less from "
                    "this case alone on {}: {}",
                    100 * total, 100 * row->fastest_gain.value_or(0), row->fastest.value_or(""),
                    row->id.value_or(row->name)));
  }
  return lines;
}

}  // namespace opperf::reports
