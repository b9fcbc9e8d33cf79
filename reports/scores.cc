#include "reports/scores.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "reports/lineup.h"

namespace opperf::reports {
namespace {

bool has_several_problems(const Run& run) {
  std::set<std::pair<std::string, std::string>> problems;
  for (const CaseResult& result : run.results) {
    if (result.problem) problems.emplace(*result.problem, result.op);
  }
  return problems.size() > 1;
}

/// Whether any side has the row's case with that cache mode.
bool was_run(const Lineup& lineup, const LineupRow& row, const std::string& cache) {
  for (size_t i = 0; i < row.slots.size(); ++i) {
    if (row.slots[i].result != nullptr && lineup.lanes[i].cache == cache) return true;
  }
  return false;
}

bool is_fast(const Slot& slot, double p) {
  if (slot.result == nullptr) return false;
  const PassResult& pass = slot.result->forward;
  if (pass.status != Status::ok || pass.check != "passed") return false;
  const double ratio = slot.comparison != nullptr ? slot.comparison->ratio.value_or(0) : 0;
  return p == 0 || (ratio > 0 && 1 / ratio > p);
}

}  // namespace

std::vector<Score> scores_of(const Run& run) {
  std::vector<Score> scores;
  if (run.command == "verify" || !has_several_problems(run) || !is_lined_up(run)) return scores;
  const Lineup lineup = whole_lineup_of(run);
  for (size_t i = 0; i < lineup.lanes.size(); ++i) {
    const Lane& lane = lineup.lanes[i];
    if (lane.provider == lineup.lanes[0].provider) continue;
    std::map<int, std::vector<Slot>> by_threads;
    for (const LineupRow& row : lineup.rows) {
      if (row.result->problem && !row.backward && was_run(lineup, row, lane.cache))
        by_threads[row.result->threads].push_back(row.slots[i]);
    }
    for (const auto& entry : by_threads) {
      const std::vector<Slot>& slots = entry.second;
      const auto share = [&](double p) {
        const auto fast = std::count_if(slots.begin(), slots.end(),
                                        [&](const Slot& slot) { return is_fast(slot, p); });
        return static_cast<double>(fast) / static_cast<double>(slots.size());
      };
      scores.push_back({lane.provider, lane.cache, entry.first, static_cast<int64_t>(slots.size()),
                        share(0), share(1), share(2)});
    }
  }
  return scores;
}

Grid score_grid(const Run& run) {
  const std::vector<Score> scores = scores_of(run);
  if (scores.empty()) return {};
  Grid grid{.columns = {{"side"},
                        {"cache"},
                        {"threads", true},
                        {"cases", true},
                        {"fast_0", true},
                        {"fast_1", true},
                        {"fast_2", true}},
            .sections = {Section()}};
  const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  for (const Score& score : scores) {
    grid.sections[0].rows.push_back({score.provider, score.cache, std::to_string(score.threads),
                                     std::to_string(score.cases), percent(score.fast_0),
                                     percent(score.fast_1), percent(score.fast_2)});
  }
  drop_columns_that_never_vary({"cache", "threads"}, grid);
  grid.remarks.push_back(fmt::format(
      "fast_p is the share of all problem cases{} that a side gets right and runs more than p "
      "times as fast as {}",
      run.complete ? "" : " so far", providers_of(run)[0]));
  return grid;
}

}  // namespace opperf::reports
