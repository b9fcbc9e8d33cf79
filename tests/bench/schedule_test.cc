#include "bench/measure/schedule.h"

#include <gtest/gtest.h>

#include "bench/measure/process_pair.h"

namespace opperf::test {
namespace {

using bench::schedule_for;

TEST(Schedule, AShortCallSettlesHoweverSlowTheOtherSideIs) {
  for (const double other_ns : {1e2, 1e5, 3e6, 5e7, 1e9})
    EXPECT_EQ(schedule_for({1e5, other_ns}, false, false).sides[0].settling, 2) << other_ns;
}

TEST(Schedule, SidesWithinAFactorOfTwoGetTheSameTurns) {
  for (int step = 0; step < 100; ++step) {
    const double call_ns = 1e5 * (step + 1);
    for (const double ratio : {0.5, 0.99, 1.01, 2.0}) {
      const auto [one, other] = schedule_for({call_ns, ratio * call_ns}, false, false).sides;
      EXPECT_EQ(one.settling, other.settling) << call_ns << ' ' << ratio;
      EXPECT_EQ(one.samples, other.samples);
    }
  }
}

TEST(Schedule, LongColdAndGpuCallsAreNotRepeatedToSettle) {
  EXPECT_EQ(schedule_for({1e5, 5e7}, false, false).sides[1].settling, 0);
  EXPECT_EQ(schedule_for({1e5, 1e5}, true, false).sides[0].settling, 0);
  EXPECT_EQ(schedule_for({1e5, 1e5}, false, true).sides[0].settling, 1);
}

TEST(Turns, ExtraWorkOnEveryTenthCallCounts) {
  const worker::Reply turn{.samples_ns = {10, 10, 10, 30, 10, 10, 10, 10, 10, 10}};
  EXPECT_EQ(bench::mean_ns({turn, turn}), 12);
}

TEST(Turns, ARareSlowCallCountsAsFarAsNoInterruptExplainsIt) {
  worker::Reply turn{.samples_ns = std::vector<double>(50, 5000)};
  turn.samples_ns[7] = 65'000;
  EXPECT_EQ(bench::mean_ns({turn}), 5000);
  turn.samples_ns[7] = 355'000;
  EXPECT_EQ(bench::mean_ns({turn}), 10'000);
}

TEST(Turns, AnotherProcessesTimeDoesNotCountUnlessItIsTheRule) {
  EXPECT_EQ(bench::mean_ns({{.samples_ns = {10, 9000, 14}, .preempted = {1}}}), 12);
  EXPECT_EQ(bench::mean_ns({{.samples_ns = {10, 40, 40}, .preempted = {1, 2}}}), 30);
}

}  // namespace
}  // namespace opperf::test
