#include "reports/html_views.h"

#include "reports/json_document.h"
#include "reports/lineup_view.h"
#include "reports/remarks.h"
#include "reports/scores.h"
#include "reports/side_details.h"

namespace opperf::reports {
namespace {

template <class T>
Json position_of(const T* member, const std::vector<T>& list) {
  return member != nullptr ? Json(member - list.data()) : Json();
}

Json lineup_json(const Run& run) {
  const Lineup lineup = lineup_of(run);
  Json lanes = Json::array();
  for (const Lane& lane : lineup.lanes)
    lanes.push_back({{"provider", lane.provider}, {"cache", lane.cache}, {"title", lane.title}});
  const std::vector<std::string> arguments = brief_arguments(lineup);
  Json rows = Json::array();
  for (const LineupRow& row : lineup.rows) {
    Json slots = Json::array();
    for (const Slot& slot : row.slots) {
      slots.push_back(Json::array(
          {position_of(slot.result, run.results), position_of(slot.comparison, run.comparisons)}));
    }
    rows.push_back({{"brief", arguments[rows.size()]},
                    {"pass_name", row.backward ? "backward" : "forward"},
                    {"slots", slots}});
  }
  return {{"lanes", lanes}, {"rows", rows}};
}

Json scores_json(const Grid& grid) {
  if (grid.sections.empty()) return {};
  Json columns = Json::array();
  for (const Column& column : grid.columns)
    columns.push_back({{"title", column.title}, {"numeric", column.numeric}});
  return {{"columns", columns}, {"rows", grid.sections[0].rows}, {"legend", grid.remarks}};
}

}  // namespace

std::string views_to_json(const Run& run) {
  const bool has_lineup = is_lined_up(run);
  std::vector<std::string> remarks = notes_of(run);
  if (has_lineup) {
    for (std::string& line : reasons_of(run)) remarks.push_back(std::move(line));
  }
  Json sides = Json::array();
  if (!run.decision) {
    for (const SideDetails& side : side_details_of(run))
      sides.push_back({{"label", side.label}, {"lines", side.lines}});
  }
  return one_line({{"caveats", caveats_of(run)},
                   {"remarks", remarks},
                   {"sides", sides},
                   {"scores", scores_json(score_grid(run))},
                   {"lineup", has_lineup ? lineup_json(run) : Json()}});
}

}  // namespace opperf::reports
