// The gate's statistics, on simulated process pairs whose truth is known.
#include "bench/verdict/verdicts.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "bench/verdict/decision.h"

namespace opperf::bench {
namespace {

using reports::Verdict;

const double kThreshold = std::log(1.05);

/// Noise of a given spread, in which one pair in ten is off by ten times as much.
class Simulation : public PairSource {
 public:
  Simulation(std::vector<double> ratios, double spread, uint64_t seed)
      : asked(ratios.size()), ratios_(std::move(ratios)), spread_(spread), random_(seed) {}

  std::vector<std::optional<double>> measure_pair(const std::vector<size_t>& items) override {
    std::vector<std::optional<double>> figures;
    figures.reserve(items.size());
    for (const size_t item : items) {
      const double figure = std::log(ratios_[item]) + noise();
      figures.push_back(alter ? alter(item, asked[item], figure) : figure);
      ++asked[item];
    }
    return figures;
  }
  bool has_time(double share) override { return std::ranges::max(asked) < share * budget; }

  double noise() { return normal_(random_) * spread_ * (random_() % 10 == 0 ? 10 : 1); }
  std::vector<Finding> run(double threshold = kThreshold) {
    return find_verdicts(std::vector<double>(ratios_.size(), threshold), {}, *this);
  }

  std::vector<int> asked;
  double budget = HUGE_VAL;  ///< in pairs of any one item
  std::function<std::optional<double>(size_t item, int pair, double figure)> alter;

 private:
  std::vector<double> ratios_;
  double spread_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
};

int64_t count(const std::vector<Finding>& findings, Verdict verdict) {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& finding) { return finding.verdict == verdict; });
}

// The expected values are SciPy's.
TEST(Estimate, StudentsQuantilesAreRight) {
  EXPECT_NEAR(student_quantile(0.025, 1), 12.706204736, 1e-7);
  EXPECT_NEAR(student_quantile(0.025, 2), 4.302652730, 1e-7);
  EXPECT_NEAR(student_quantile(0.01, 5), 3.364929999, 1e-7);
  EXPECT_NEAR(student_quantile(1e-4, 5), 9.677566301, 1e-7);
  EXPECT_NEAR(student_quantile(0.2, 14), 0.868054782, 1e-7);
  EXPECT_NEAR(student_quantile(1e-6, 30), 5.871117120, 1e-7);
  EXPECT_NEAR(student_quantile(0.025, 599), 1.963932249, 1e-7);
}

TEST(Estimate, IsThatOfYuensTest) {
  const Estimate estimate =
      Estimate::of({0.3, -0.1, 2.5, 0.2, 0.05, 0.15, -3, 0.4, 0.1, 0.25, 0.12});
  EXPECT_NEAR(estimate.centre, 0.167142857143, 1e-11);
  EXPECT_NEAR(estimate.error, 0.050943479418, 1e-11);
  EXPECT_EQ(estimate.degrees, 6);
}

TEST(Estimate, ItsIntervalHoldsTheTruthAsOftenAsItClaims) {
  Simulation simulation({}, 0.02, 1);
  for (const size_t pairs : {8, 24}) {
    int held = 0;
    for (int trial = 0; trial < 4000; ++trial) {
      std::vector<double> figures(pairs);
      for (double& figure : figures) figure = simulation.noise();
      const Estimate estimate = Estimate::of(figures);
      held += static_cast<int>(estimate.lower(0.025) <= 0 && estimate.upper(0.025) >= 0);
    }
    EXPECT_NEAR(held / 4000.0, 0.95, 0.02) << pairs;
  }
}

TEST(Verdicts, FalseAlarmsStayWithinTheirShareOfWholeSuitesAtAnyNoise) {
  // With a threshold near 0, the tests alone hold them back.
  for (const auto& [spread, threshold] :
       {std::pair(0.02, kThreshold), {0.3, kThreshold}, {0.3, 0.001}}) {
    int alarms = 0;
    int gains = 0;
    for (int seed = 0; seed < 200; ++seed) {
      const std::vector<Finding> findings =
          Simulation(std::vector(100, 1.0), spread, seed).run(threshold);
      alarms += static_cast<int>(count(findings, Verdict::regressed) > 0);
      gains += static_cast<int>(count(findings, Verdict::improved) > 0);
    }
    // 5% of 200 is 10, with a standard deviation of 3.
    EXPECT_LE(alarms, spread < 0.1 ? 0 : 15) << spread << " " << threshold;
    EXPECT_LE(gains, spread < 0.1 ? 0 : 15) << spread << " " << threshold;
  }
}

TEST(Verdicts, ASlowdownThatLinkingCouldExplainIsNeitherBlamedNorPassed) {
  Simulation simulation({1.1, 1.1, 1.4, 1.0}, 0.002, 1);
  const double doubt = std::log(1.2);
  const std::vector<Finding> findings =
      find_verdicts(std::vector(4, kThreshold), {.doubts = {doubt, 0, doubt, doubt}}, simulation);
  EXPECT_EQ(findings[0].verdict, Verdict::inconclusive);
  EXPECT_TRUE(findings[0].is_within_doubt);
  EXPECT_GT(findings[0].detectable, doubt);
  EXPECT_EQ(findings[1].verdict, Verdict::regressed);
  EXPECT_EQ(findings[2].verdict, Verdict::regressed);
  EXPECT_EQ(findings[3].verdict, Verdict::unchanged);
}

TEST(Verdicts, AGainThatLinkingCouldExplainIsNoImprovement) {
  Simulation simulation({0.9, 0.9, 0.7}, 0.002, 1);
  const double doubt = std::log(1.2);
  const std::vector<Finding> findings =
      find_verdicts(std::vector(3, kThreshold), {.doubts = {doubt, 0, doubt}}, simulation);
  EXPECT_EQ(findings[0].verdict, Verdict::unchanged);
  EXPECT_EQ(findings[1].verdict, Verdict::improved);
  EXPECT_EQ(findings[2].verdict, Verdict::improved);
}

TEST(Verdicts, FalseAlarmsStayWithinTheirShareWhenASuiteIsSplit) {
  constexpr int kShards = 20;
  const auto suites_with_alarms = [](const Policy& policy) {
    int alarms = 0;
    for (int seed = 0; seed < 100; ++seed) {
      int64_t blamed = 0;
      for (int shard = 0; shard < kShards; ++shard) {
        Simulation simulation(std::vector(5, 1.0), 0.3, seed * kShards + shard);
        const VerdictRules rules{.false_alarm = policy.false_alarm_percent / 100};
        blamed +=
            count(find_verdicts(std::vector(5, 0.001), rules, simulation), Verdict::regressed);
      }
      alarms += static_cast<int>(blamed > 0);
    }
    return alarms;
  };
  EXPECT_LE(suites_with_alarms(policy_of_shard({}, kShards)), 9);
  EXPECT_GT(suites_with_alarms({}), 15) << "which is why the shards must share the risk";
}

TEST(Verdicts, FindTheOneSlowerAndTheOneFasterItemAmongAHundred) {
  std::vector<double> ratios(100, 1.0);
  ratios[17] = 1.1;
  ratios[60] = 0.8;
  int found = 0;
  for (int seed = 0; seed < 100; ++seed) {
    const std::vector<Finding> findings = Simulation(ratios, 0.02, seed).run();
    found += static_cast<int>(findings[17].verdict == Verdict::regressed &&
                              findings[60].verdict == Verdict::improved &&
                              count(findings, Verdict::regressed) == 1);
  }
  EXPECT_GE(found, 98);
}

TEST(Verdicts, RarelyPassAnItemThatIsSlowerByTheThreshold) {
  for (const double spread : {0.02, 0.2})
    EXPECT_LE(count(Simulation(std::vector(2000, 1.05), spread, 2).run(), Verdict::unchanged),
              0.06 * 2000)
        << spread;
}

TEST(Verdicts, SpendFurtherPairsOnlyOnUndecidedItems) {
  Simulation simulation({1, 1, 1.5}, 0.001, 3);
  simulation.alter = [](size_t item, int pair, double figure) {
    return item == 1 ? (pair % 2 == 0 ? 0.5 : -0.5) : figure;
  };
  const std::vector<Finding> findings = simulation.run();
  EXPECT_EQ(simulation.asked, (std::vector{8, 48, 16}));
  EXPECT_EQ(findings[0].verdict, Verdict::unchanged);
  EXPECT_EQ(findings[1].verdict, Verdict::inconclusive);
  EXPECT_EQ(findings[2].verdict, Verdict::regressed);
}

TEST(Verdicts, ASlowdownThatFreshPairsDoNotShowIsNone) {
  Simulation simulation({1}, 0.001, 4);
  simulation.alter = [](size_t, int pair, double figure) { return figure + (pair < 8 ? 1 : 0); };
  const Finding finding = simulation.run()[0];
  EXPECT_EQ(finding.verdict, Verdict::unchanged);
  EXPECT_NEAR(finding.estimate.value_or(Estimate{1}).centre, 0, 0.01);
}

TEST(Verdicts, WithoutTimeASuspectIsStillConfirmed) {
  Simulation simulation({1.5, 1}, 0.001, 5);
  simulation.budget = 0;
  simulation.alter = [](size_t item, int pair, double figure) {
    return item == 1 ? (pair % 2 == 0 ? 0.5 : -0.5) : figure;
  };
  const std::vector<Finding> findings = simulation.run();
  EXPECT_EQ(simulation.asked, (std::vector{16, 8}));
  EXPECT_EQ(findings[0].verdict, Verdict::regressed);
  EXPECT_EQ(findings[1].verdict, Verdict::inconclusive);
}

TEST(Verdicts, ThreePercentAreCaughtThoughEachPairIsOffByAsMuch) {
  std::vector<double> ratios(100, 1.0);
  ratios[17] = 1.03;
  int caught = 0;
  for (int seed = 0; seed < 50; ++seed) {
    Simulation simulation(ratios, 0.025, seed);
    const std::vector<Finding> findings = find_verdicts(
        std::vector(100, std::log(1.015)), {.doubts = std::vector(100, 0.006)}, simulation);
    caught += static_cast<int>(findings[17].verdict == Verdict::regressed &&
                               count(findings, Verdict::regressed) == 1);
  }
  EXPECT_GE(caught, 45);
}

TEST(Verdicts, TheScreeningLeavesTimeForTheConfirmationOnlyIfThereIsASuspect) {
  for (const auto& [ratio, pairs] : {std::pair(1.5, 20), {1.0, 30}}) {
    Simulation simulation({ratio, 1}, 0.001, 5);
    simulation.budget = 30;
    simulation.alter = [](size_t item, int pair, double figure) {
      return item == 1 ? (pair % 2 == 0 ? 0.5 : -0.5) : figure;
    };
    simulation.run();
    EXPECT_EQ(simulation.asked[1], pairs) << ratio;
  }
}

TEST(Verdicts, TheSlowdownThatAnInconclusiveItemCouldHaveShownIsCaught) {
  std::vector<double> sizes;
  for (int seed = 0; seed < 100; ++seed) {
    const Finding finding = Simulation({1}, 0.3, seed).run()[0];
    if (finding.verdict == Verdict::inconclusive) sizes.push_back(finding.detectable);
  }
  ASSERT_GT(sizes.size(), 50);
  int caught = 0;
  for (size_t i = 0; i < 400; ++i) {
    const double ratio = std::exp(sizes[i % sizes.size()]);
    caught +=
        static_cast<int>(Simulation({ratio}, 0.3, 1000 + i).run()[0].verdict == Verdict::regressed);
  }
  EXPECT_NEAR(caught / 400.0, 0.8, 0.12);
}

TEST(Verdicts, AnItemThatDropsOutHasNoEstimateAndTheRestGoOn) {
  Simulation simulation({1.5, 1.5}, 0.001, 6);
  simulation.alter = [](size_t item, int pair, double figure) {
    return item == 0 && pair == 10 ? std::nullopt : std::optional(figure);
  };
  const std::vector<Finding> findings = simulation.run();
  EXPECT_EQ(simulation.asked[0], 11);
  EXPECT_FALSE(findings[0].estimate);
  EXPECT_EQ(findings[1].verdict, Verdict::regressed);
}

}  // namespace
}  // namespace opperf::bench
