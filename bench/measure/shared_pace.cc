#include "bench/measure/shared_pace.h"

#include <cmath>

#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

constexpr size_t kMostTrials = 7;
constexpr double kHarmlessLoss = 0.015;

}  // namespace

std::optional<worker::Pace> SharedPace::find(const Both<worker::Pace>& own, bool sets_are_free,
                                             const Timer& timer) {
  Both<double> loss = {HUGE_VAL, HUGE_VAL};
  for (const size_t side : {0, 1}) {
    const Both<worker::Pace> paces = {own.at(side), own.at(1 - side)};
    if (!sets_are_free && paces[1].sets > paces[0].sets) continue;
    std::vector<double>& losses = losses_.at(side);
    if (losses.size() < kMostTrials) {
      // The kernel may still be warming up, so the paces take turns at going first.
      const size_t first = (losses.size() + side) % 2;
      Both<double> ns{};
      for (const size_t which : {first, 1 - first}) ns.at(which) = timer(side, paces.at(which));
      losses.push_back(std::log(ns[1] / ns[0]));
    }
    loss.at(side) = worker::quantile_of(losses, 0.5);
  }
  const size_t yielding = loss[0] < loss[1] ? 0 : 1;
  if (loss.at(yielding) > kHarmlessLoss) return std::nullopt;
  return own.at(1 - yielding);
}

}  // namespace opperf::bench
