#include "bench/history/search.h"

#include <algorithm>
#include <map>
#include <set>

namespace opperf::bench {
namespace {

/// With a half, one stray figure in the middle would make a jump look gradual.
constexpr double kLeastShare = 1.0 / 3;

using Stretch = std::pair<size_t, size_t>;

class Search {
 public:
  Search(size_t last, double slowdown, double threshold, History& history)
      : history_(history),
        least_rise_(std::min(threshold, kLeastShare * slowdown)),
        levels_{{0, 0}, {last, slowdown}},
        tried_{0, last} {}

  Culprit run() {
    while (const std::optional<Stretch> stretch = first_rise(false)) {
      const auto [before, after] = *stretch;
      if (const std::optional<size_t> commit = next_within(*stretch)) {
        measure(*commit);
        continue;
      }
      const History::Step step = history_.gate(before, after, least_rise_);
      if (step.is_regression)
        return {Culprit::Kind::found, before, after, step.log_ratio, least_rise_};
      // One of the two figures may have been a stray one, which hides the true rise beside it.
      refuted_.insert(*stretch);
      if (before > 0) measure(before);
      measure(after);
    }
    const std::optional<Stretch> doubt = first_rise(true);
    if (!doubt) return {.least_rise = least_rise_};
    return {Culprit::Kind::unconfirmed, doubt->first, doubt->second,
            levels_[doubt->second] - levels_[doubt->first], least_rise_};
  }

 private:
  void measure(size_t commit) {
    tried_.insert(commit);
    if (const std::optional<double> level = history_.level_of(commit)) levels_[commit] = *level;
  }

  std::optional<Stretch> first_rise(bool is_refuted) const {
    const auto found = std::ranges::adjacent_find(levels_, [&](const auto& a, const auto& b) {
      return b.second - a.second >= least_rise_ &&
             refuted_.contains({a.first, b.first}) == is_refuted;
    });
    if (found == levels_.end()) return std::nullopt;
    return Stretch(found->first, std::next(found)->first);
  }

  /// The middle of the widest gap between commits that were tried, since broken ones come in runs.
  std::optional<size_t> next_within(Stretch stretch) const {
    Stretch widest(0, 1);
    for (auto commit = tried_.find(stretch.first); *commit != stretch.second; ++commit) {
      const size_t next = *std::next(commit);
      if (next - *commit > widest.second - widest.first) widest = {*commit, next};
    }
    if (widest.second - widest.first == 1) return std::nullopt;
    return (widest.first + widest.second) / 2;
  }

  History& history_;
  double least_rise_;
  std::map<size_t, double> levels_;
  std::set<size_t> tried_;
  std::set<Stretch> refuted_;
};

}  // namespace

Culprit find_culprit(size_t last, double slowdown, double threshold, History& history) {
  return Search(last, slowdown, threshold, history).run();
}

}  // namespace opperf::bench
