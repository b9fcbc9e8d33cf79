#include "bench/measure/schedule.h"

#include <gtest/gtest.h>

namespace opperf::test {
namespace {

using bench::schedule_for;

int64_t untimed_batches(const bench::SideTurn& turn) {
  return turn.settling + (turn.request.warms_up ? 1 : 0);
}

TEST(Schedule, AShortCallCountsFromTheFifthHoweverSlowTheOtherSideIs) {
  for (const double other_ns : {1e2, 1e5, 3e6, 5e7, 1e9}) {
    const auto ours = schedule_for({1e5, other_ns}, false, false).sides[0];
    EXPECT_EQ(untimed_batches(ours), 4) << other_ns;
    EXPECT_GE(ours.request.least_samples - ours.settling, other_ns > 1e6 ? 1 : 3) << other_ns;
  }
}

TEST(Schedule, SidesWithinAFactorOfTwoGetTheSameTurns) {
  for (int step = 0; step < 100; ++step) {
    const double call_ns = 1e5 * (step + 1);
    for (const double ratio : {0.5, 0.99, 1.01, 2.0}) {
      const auto [one, other] = schedule_for({call_ns, ratio * call_ns}, false, false).sides;
      EXPECT_EQ(untimed_batches(one), untimed_batches(other)) << call_ns << ' ' << ratio;
      EXPECT_EQ(one.request.least_samples, other.request.least_samples);
      EXPECT_EQ(one.request.seconds, other.request.seconds);
    }
  }
}

TEST(Schedule, LongColdAndGpuCallsAreNotRepeatedToSettle) {
  EXPECT_EQ(untimed_batches(schedule_for({1e5, 5e7}, false, false).sides[1]), 1);
  EXPECT_EQ(untimed_batches(schedule_for({1e5, 1e9}, false, false).sides[1]), 0);
  EXPECT_EQ(untimed_batches(schedule_for({1e5, 1e5}, true, false).sides[0]), 0);
  EXPECT_EQ(untimed_batches(schedule_for({1e5, 1e5}, false, true).sides[0]), 1);
}

}  // namespace
}  // namespace opperf::test
