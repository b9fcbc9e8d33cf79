#include "reports/lineup_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "reports/means.h"
#include "reports/remarks.h"
#include "reports/series.h"
#include "reports/units.h"

namespace opperf::reports {
namespace {

using Comparisons = std::vector<const Comparison*>;
using Cells = std::vector<std::string>;

constexpr size_t kMostArgumentBytes = 36;

const char* pass_name(bool backward) { return backward ? "backward" : "forward"; }

bool has_weak_check(const PassResult& pass) {
  return pass.status == Status::ok && is_weak(check_text(pass));
}

std::string time_text(const Slot& slot, bool backward) {
  if (slot.result == nullptr) return "missing";
  const PassResult& pass = pass_of(*slot.result, backward);
  return (has_weak_check(pass) ? "?" : "") + outcome_text(pass);
}

/// Those with a ratio.
Comparisons comparisons_in(const Lineup& lineup, size_t lane) {
  Comparisons comparisons;
  for (const LineupRow& row : lineup.rows) {
    const Comparison* comparison = row.slots[lane].comparison;
    if (comparison != nullptr && comparison->ratio) comparisons.push_back(comparison);
  }
  return comparisons;
}

/// The columns that say what each row is of.
Grid cases_of(const Run& run, const Lineup& lineup) {
  Grid grid{
      .columns = {{name_title(run)}, {"case"}, {"dtype"}, {"ctx"}, {"threads", true}, {"pass"}},
      .sections = {Section()}};
  const std::vector<std::string> arguments = brief_arguments(lineup);
  for (size_t i = 0; i < lineup.rows.size(); ++i) {
    const CaseResult& result = *lineup.rows[i].result;
    grid.sections[0].rows.push_back({result.op, arguments[i], result.dtype, result.ctx,
                                     std::to_string(result.threads),
                                     pass_name(lineup.rows[i].backward)});
  }
  drop_columns_that_never_vary({"dtype", "ctx", "threads"}, grid);
  if (std::all_of(arguments.begin(), arguments.end(),
                  [](const auto& text) { return text.empty(); }))
    drop_columns_that_never_vary({"case"}, grid);
  return grid;
}

/// Adds a row for the geometric means of each pass that has a ratio, and one for both. Gives the
/// passes, with the empty text for both.
std::vector<std::string> add_mean_rows(const std::vector<Comparisons>& ratios, Grid& grid) {
  std::set<std::string, std::greater<>> timed;
  std::set<std::tuple<std::string, std::string, int>> cases;
  for (const Comparisons& comparisons : ratios) {
    for (const Comparison* comparison : comparisons) {
      timed.insert(comparison->pass);
      cases.emplace(comparison->id, comparison->ctx, comparison->threads);
    }
  }
  if (cases.size() < 2) return {};
  std::vector<std::string> passes(timed.begin(), timed.end());
  if (passes.size() > 1) passes.emplace_back();
  for (const std::string& pass : passes) {
    Cells& cells = grid.sections[0].rows.emplace_back(grid.columns.size());
    cells.front() = "geometric mean";
    cells.back() = pass.empty() ? "both" : pass;
  }
  return passes;
}

void add_column(Column column, Cells cells, Grid& grid) {
  std::vector<Cells>& rows = grid.sections[0].rows;
  cells.resize(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(cells[i]));
  grid.columns.push_back(std::move(column));
}

void add_ratios(const Lineup& lineup, size_t lane, const Comparisons& comparisons,
                const std::vector<std::string>& mean_passes, Grid& grid) {
  Cells ratios;
  Cells intervals;
  for (const LineupRow& row : lineup.rows) {
    const Comparison* comparison = row.slots[lane].comparison;
    ratios.push_back(comparison != nullptr ? marked_ratio_text(*comparison) : "");
    intervals.push_back(comparison != nullptr ? interval_text(*comparison) : "");
  }
  for (const std::string& pass : mean_passes) {
    GeometricMean mean;
    for (const Comparison* comparison : comparisons) {
      if (pass.empty() || comparison->pass == pass) mean.add(*comparison);
    }
    ratios.push_back(mean.text());
    intervals.push_back(mean.count() > 0 ? fmt::format("of {}", mean.count()) : "");
  }
  add_column({"ratio", true}, std::move(ratios), grid);
  add_column({"interval", true, 1}, std::move(intervals), grid);
}

void add_caveats(const Lineup& lineup, Grid& grid) {
  Cells cells;
  for (const LineupRow& row : lineup.rows) {
    // Only the side that computes the reference may know.
    std::string& text = cells.emplace_back();
    for (const Slot& slot : row.slots) {
      const std::string own = slot.result != nullptr ? caveat_words(*slot.result) : "";
      if (own.size() > text.size()) text = own;
    }
  }
  if (std::any_of(cells.begin(), cells.end(), [](const auto& text) { return !text.empty(); }))
    add_column({"caveat"}, std::move(cells), grid);
}

std::vector<std::string> legend_of(const Run& run, const Lineup& lineup, bool has_ratios) {
  std::vector<std::string> lines;
  if (has_ratios) {
    lines.push_back(
        fmt::format("A ratio is a side's time over that of {}, with its 95% interval: above 1 is "
                    "slower",
                    lineup.lanes[0].provider));
  }
  for (std::string& line : time_marks(run)) lines.push_back(std::move(line));
  if (std::any_of(run.comparisons.begin(), run.comparisons.end(), is_disturbed_ratio))
    lines.emplace_back(kDisturbedRatioMark);
  if (any_pass(run, has_weak_check))
    lines.emplace_back("? marks a pass whose check was off, or only sampled");
  return lines;
}

std::vector<std::string> summaries_of(const Run& run, const Lineup& lineup) {
  std::vector<std::string> lines;
  for (const Lane& lane : lineup.lanes) {
    std::vector<CaseResult> own;
    for (const CaseResult& result : run.results) {
      if (result.provider == lane.provider && result.cache == lane.cache) own.push_back(result);
    }
    lines.push_back(lane.title + ": " + summarise(own));
  }
  if (!run.complete) lines.emplace_back("the run is not complete");
  return lines;
}

}  // namespace

std::vector<std::string> brief_arguments(const Lineup& lineup) {
  bool is_long = false;
  std::map<std::pair<std::string, std::string>, std::set<std::string>> sizes;
  for (const LineupRow& row : lineup.rows) {
    if (!row.result->problem) continue;
    is_long |= row.result->arguments().size() > kMostArgumentBytes;
    for (const auto& [name, value] : row.result->params)
      sizes[{row.result->op, name}].insert(value);
  }
  std::vector<std::string> texts;
  for (const LineupRow& row : lineup.rows) {
    if (!row.result->problem || !is_long) {
      texts.emplace_back(row.result->arguments());
      continue;
    }
    std::vector<std::string> swept;
    for (const auto& [name, value] : row.result->params) {
      if (sizes[{row.result->op, name}].size() > 1)
        swept.push_back(fmt::format("{}={}", name, value));
    }
    texts.push_back(fmt::format("{}", fmt::join(swept, ",")));
  }
  return texts;
}

LineupView view_lineup(const Run& run) {
  const Lineup lineup = lineup_of(run);
  LineupView view{.grid = cases_of(run, lineup), .summaries = summaries_of(run, lineup)};
  std::vector<Comparisons> ratios;
  for (size_t i = 0; i < lineup.lanes.size(); ++i) ratios.push_back(comparisons_in(lineup, i));
  const std::vector<std::string> mean_passes = add_mean_rows(ratios, view.grid);
  // Forward goes without saying.
  if (std::none_of(lineup.rows.begin(), lineup.rows.end(),
                   [](const LineupRow& row) { return row.backward; }))
    drop_columns_that_never_vary({"pass"}, view.grid);
  for (size_t i = 0; i < lineup.lanes.size(); ++i) {
    Cells times;
    for (const LineupRow& row : lineup.rows) times.push_back(time_text(row.slots[i], row.backward));
    add_column({lineup.lanes[i].title, true}, std::move(times), view.grid);
    if (ratios[i].empty()) continue;
    add_ratios(lineup, i, ratios[i], mean_passes, view.grid);
    std::optional<Listing> means = means_listing(
        fmt::format("{} over {}, geometric means", lineup.lanes[i].title, lineup.lanes[0].provider),
        ratios[i]);
    // One category and the overall mean would only repeat the table's last rows.
    if (means && means->entries.size() > 2) view.means.push_back(std::move(*means));
  }
  add_caveats(lineup, view.grid);
  view.grid.remarks = legend_of(run, lineup, !std::ranges::all_of(ratios, &Comparisons::empty));
  if (lineup.rows.empty()) view.grid.sections.clear();
  return view;
}

}  // namespace opperf::reports
