#include "bench/measure/schedule.h"

#include <gtest/gtest.h>

#include <thread>

#include "bench/measure/process_pair.h"
#include "bench/measure/shared_pace.h"
#include "bench/worker/preemption.h"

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

TEST(Turns, AKernelsOwnWaitIsNotTakenForAPreemption) {
  worker::PreemptionWatch watch;
  int preempted = 0;
  for (int i = 0; i < 40; ++i) {
    watch.was_preempted();
    watch.was_preempted();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    preempted += static_cast<int>(watch.was_preempted());
  }
  EXPECT_LT(preempted, 20) << "a busy machine does preempt some";
}

constexpr bench::Both<worker::Pace> kPaces = {worker::Pace{.crew = worker::Crew::caller},
                                              worker::Pace{2, worker::Crew::openmp}};

/// `ns` has each side's time at each of `kPaces`.
std::optional<worker::Pace> shared_pace(const bench::Both<bench::Both<double>>& ns,
                                        bool sets_are_free = true) {
  return bench::SharedPace().find(kPaces, sets_are_free,
                                  [&](size_t side, const worker::Pace& pace) {
                                    return ns.at(side).at(pace == kPaces[0] ? 0 : 1);
                                  });
}

TEST(SharedPace, EqualKernelsGetTheFasterOne) {
  EXPECT_EQ(shared_pace({{{10, 12}, {10, 12}}}), kPaces[0]);
  EXPECT_EQ(shared_pace({{{12, 10}, {12, 10}}}), kPaces[1]);
}

TEST(SharedPace, KernelsThatNeedTheirOwnKeepThem) {
  EXPECT_EQ(shared_pace({{{10, 12}, {12, 10}}}), std::nullopt);
}

TEST(SharedPace, ASideGetsNoSetsThatItMayHaveRefused) {
  EXPECT_EQ(shared_pace({{{12, 10}, {12, 10}}}, false), std::nullopt);
}

TEST(Turns, AnotherProcessesTimeDoesNotCountUnlessItIsTheRule) {
  EXPECT_EQ(bench::mean_ns({{.samples_ns = {10, 9000, 14}, .preempted = {1}}}), 12);
  EXPECT_EQ(bench::mean_ns({{.samples_ns = {10, 40, 40}, .preempted = {1, 2}}}), 30);
}

}  // namespace
}  // namespace opperf::test
