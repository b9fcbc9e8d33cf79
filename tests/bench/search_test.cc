// The search of `opperf bisect`, on histories that are made up.
#include "bench/history/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace opperf::bench {
namespace {

constexpr size_t kLast = 64;

struct MadeUp : History {
  std::map<size_t, double> rises;
  std::set<size_t> broken;
  std::map<size_t, double> strays;  ///< each is added once
  double noise = 0;
  bool confirms = true;
  int steps = 0;
  std::mt19937 random{std::random_device()()};

  double truth(size_t commit) const {
    double level = 0;
    for (const auto& [place, rise] : rises) level += place <= commit ? rise : 0;
    return level;
  }
  std::optional<double> level_of(size_t commit) override {
    ++steps;
    if (broken.contains(commit)) return std::nullopt;
    return truth(commit) + std::exchange(strays[commit], 0) +
           noise * std::uniform_real_distribution(-1.0, 1.0)(random);
  }
  Step gate(size_t before, size_t after, double threshold) override {
    ++steps;
    const double rise = truth(after) - truth(before);
    return {rise, confirms && rise > threshold};
  }
  Culprit search() { return find_culprit(kLast, truth(kLast), 0.05, *this); }
};

void expect_found(const Culprit& culprit, size_t before, size_t after) {
  EXPECT_EQ(culprit.kind, Culprit::Kind::found);
  EXPECT_EQ(std::pair(culprit.before, culprit.after), std::pair(before, after));
}

TEST(Search, FindsAnyCommitInSevenSteps) {
  for (size_t place = 1; place <= kLast; ++place) {
    MadeUp history;
    history.rises = {{place, 0.1}};
    history.noise = 0.015;
    expect_found(history.search(), place - 1, place);
    EXPECT_EQ(history.steps, 7);
  }
}

TEST(Search, RecoversFromAStrayFigure) {
  for (size_t place = 1; place <= kLast; ++place) {
    for (const double stray : {-0.1, -0.05, 0.05, 0.1}) {
      MadeUp history;
      history.rises = {{place, 0.1}};
      history.strays = {{kLast / 2, stray}};
      expect_found(history.search(), place - 1, place);
    }
  }
}

TEST(Search, GoesRoundBrokenCommitsOrNamesThemAll) {
  MadeUp history;
  history.rises = {{40, 0.1}};
  for (size_t place = 20; place < 38; ++place) history.broken.insert(place);
  expect_found(history.search(), 39, 40);
  history.broken.insert({39, 40, 41});
  expect_found(history.search(), 38, 42);
}

TEST(Search, FindsTheFirstOfTwo) {
  MadeUp history;
  history.rises = {{10, 0.08}, {50, 0.7}};
  expect_found(history.search(), 9, 10);
}

TEST(Search, BlamesNoCommitForADrift) {
  MadeUp history;
  for (size_t place = 1; place <= kLast; ++place) history.rises[place] = 0.003;
  history.noise = 0.01;
  EXPECT_EQ(history.search().kind, Culprit::Kind::gradual);
  history.rises[45] = 0.1;
  expect_found(history.search(), 44, 45);
}

TEST(Search, SaysIfAGateDisagrees) {
  MadeUp history;
  history.rises = {{7, 0.1}};
  history.confirms = false;
  const Culprit culprit = history.search();
  EXPECT_EQ(culprit.kind, Culprit::Kind::unconfirmed);
  EXPECT_EQ(culprit.after, 7);
}

}  // namespace
}  // namespace opperf::bench
