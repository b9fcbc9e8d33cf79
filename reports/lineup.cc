#include "reports/lineup.h"

#include <algorithm>
#include <tuple>

#include "reports/series.h"

namespace opperf::reports {
namespace {

void add_once(const std::string& name, std::vector<std::string>& names) {
  if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
}

std::vector<std::string> caches_of(const Run& run) {
  std::vector<std::string> caches;
  for (const CaseResult& result : run.results) add_once(result.cache, caches);
  return caches;
}

std::vector<Lane> lanes_of(const Run& run) {
  const std::vector<std::string> providers = providers_of(run);
  const std::vector<std::string> caches = caches_of(run);
  std::vector<Lane> lanes;
  for (const std::string& provider : providers) {
    for (const std::string& cache : caches) {
      std::string title = provider;
      if (caches.size() > 1) title = providers.size() > 1 ? title.append(" ").append(cache) : cache;
      lanes.push_back({provider, cache, title});
    }
  }
  return lanes;
}

/// A backward pass that was skipped along with its forward pass may not exist at all.
bool has_pass(const CaseResult& result, bool backward) {
  const Status status = pass_of(result, backward).status;
  if (backward && status == Status::skipped) return result.forward.status < Status::skipped;
  return !is_absent(status) && status != Status::unsupported;
}

bool is_idle(const LineupRow& row) {
  return std::none_of(row.slots.begin(), row.slots.end(), [&](const Slot& slot) {
    return slot.result != nullptr && has_pass(*slot.result, row.backward);
  });
}

}  // namespace

std::vector<std::string> providers_of(const Run& run) {
  std::vector<std::string> providers;
  for (const Side& side : run.sides) add_once(side.provider, providers);
  for (const CaseResult& result : run.results) add_once(result.provider, providers);
  return providers;
}

bool is_lined_up(const Run& run) {
  return !is_judged(run) && !run.profile && lanes_of(run).size() > 1;
}

Lineup whole_lineup_of(const Run& run) {
  Lineup lineup{lanes_of(run)};
  std::map<std::pair<std::string, std::string>, size_t> lanes;
  for (const Lane& lane : lineup.lanes) lanes.insert({{lane.provider, lane.cache}, lanes.size()});
  // Of each case's forward row, which its backward row follows.
  std::map<std::tuple<std::string, std::string, int>, size_t> places;
  for (const CaseResult& result : run.results) {
    const auto [place, is_new] =
        places.try_emplace({result.id, result.ctx, result.threads}, lineup.rows.size());
    for (const size_t pass : {0, 1}) {
      if (is_new) lineup.rows.push_back({&result, pass == 1, std::vector<Slot>(lanes.size())});
      lineup.rows[place->second + pass].slots[lanes.at({result.provider, result.cache})].result =
          &result;
    }
  }
  for (const Comparison& c : run.comparisons) {
    const auto place = places.find({c.id, c.ctx, c.threads});
    const auto lane = lanes.find({c.candidate.provider, c.cache});
    if (place == places.end() || lane == lanes.end()) continue;
    lineup.rows[place->second + (c.pass == "backward" ? 1 : 0)].slots[lane->second].comparison = &c;
  }
  return lineup;
}

Lineup lineup_of(const Run& run) {
  Lineup lineup = whole_lineup_of(run);
  std::erase_if(lineup.rows, is_idle);
  return lineup;
}

Run without_idle_passes(Run run) {
  if (!is_lined_up(run)) return run;
  const std::vector<LineupRow> rows = whole_lineup_of(run).rows;
  for (size_t i = 0; i < rows.size(); ++i) {
    const LineupRow& row = rows[i];
    const bool is_last_pass = !row.backward && is_idle(rows[i + 1]);
    if (!is_idle(row) || is_last_pass || row.result->count) continue;
    for (const Slot& slot : row.slots) {
      if (slot.result == nullptr) continue;
      CaseResult& result = run.results[static_cast<size_t>(slot.result - run.results.data())];
      // With `--pass backward`, the backward pass is the only one to say why nothing ran.
      if (row.backward && is_absent(result.forward.status)) continue;
      (row.backward ? result.backward : result.forward) = {.status = Status::not_asked};
    }
  }
  return run;
}

}  // namespace opperf::reports
