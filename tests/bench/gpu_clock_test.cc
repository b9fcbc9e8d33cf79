#include "bench/worker/gpu_clock.h"

#include <gtest/gtest.h>

#include <deque>
#include <thread>
#include <utility>

namespace opperf::worker {
namespace {

/// Gives the spans that it is told to, and then the last one again.
struct ScriptedGpu : GpuTimer {
  explicit ScriptedGpu(std::deque<GpuSpan> script) : spans(std::move(script)) {}

  GpuSpan time(const std::function<void()>& calls, double hold_ns) override {
    calls();
    if (hold_ns > 0 && outlasts_other_stream) other_stream = {};
    log += hold_ns > 0 ? 'H' : 'U';
    longest_hold_ns = std::max(longest_hold_ns, hold_ns);
    const GpuSpan span = spans.front();
    if (spans.size() > 1) spans.pop_front();
    return span;
  }
  void synchronize() override { std::this_thread::sleep_for(std::exchange(other_stream, {})); }
  void empty_cache() override { log += 'f'; }
  GpuCondition condition() override { return {2619, std::vector<std::string>{"heat"}}; }

  std::deque<GpuSpan> spans;
  std::string log;
  double longest_hold_ns = 0;
  std::chrono::milliseconds other_stream{};  ///< the work that is queued there
  bool outlasts_other_stream = false;        ///< the hold does
};

std::vector<double> times(
    GpuClock& clock, size_t count, const GpuClock::Step& calls = [] {}) {
  std::vector<double> all(count);
  for (double& time : all) time = clock.elapsed_ns([] {}, calls);
  return all;
}

TEST(GpuClock, WorkOnAnotherStreamIsInsideTheTime) {
  ScriptedGpu gpu({{100}, {100}});
  GpuClock clock(gpu, {.ctx = "gpu"});
  const auto launch_elsewhere = [&] { gpu.other_stream = std::chrono::milliseconds(2); };
  for (const double time : times(clock, 6, launch_elsewhere)) EXPECT_GE(time, 2e6);
  EXPECT_EQ(clock.notes(2).timer, "wall");
}

/// The timer that a pass gets, if the events see `seen_ns` of each sample and 1000 ns of none.
std::string timer_for(double seen_ns, std::chrono::milliseconds elsewhere) {
  ScriptedGpu gpu({{seen_ns}, {1000}, {1000}, {1000}, {seen_ns}});
  gpu.outlasts_other_stream = true;
  GpuClock clock(gpu, {.ctx = "gpu"});
  const auto calls = [&] { gpu.other_stream = elsewhere; };
  times(clock, 1, calls);
  EXPECT_EQ(clock.cost_ns(), 1000);
  clock.look_for_other_streams([] {}, calls);
  EXPECT_GE(times(clock, 1, calls)[0], std::chrono::nanoseconds(elsewhere).count());
  return clock.notes(1).timer;
}

TEST(GpuClock, FindsWorkThatAnotherStreamDoesDuringTheHold) {
  using std::chrono_literals::operator""ms;
  EXPECT_EQ(timer_for(50'000, 0ms), "held");
  EXPECT_EQ(timer_for(50'000, 2ms), "wall");
  // It is over as soon as it is launched, but the events see nothing.
  EXPECT_EQ(timer_for(1010, 0ms), "wall");
}

TEST(GpuClock, WarmsUpBeforeItHoldsAndReportsTheLaunchesApart) {
  ScriptedGpu gpu({{900, 5000, false, 1980}, {100, 40, false, 1980}, {102, 60, false, 1900}});
  GpuClock clock(gpu, {.ctx = "gpu"});
  EXPECT_EQ(times(clock, 3), (std::vector<double>{900, 100, 102}));
  EXPECT_EQ(gpu.log, "UHH");
  const GpuNotes notes = clock.notes(2);
  EXPECT_EQ(std::tuple(notes.timer, notes.launch_ns, notes.discarded_samples, notes.clock_mhz,
                       notes.memory_mhz),
            std::tuple("held", 50, 0, 1940, 2619));
  EXPECT_EQ(notes.throttled_by, std::vector<std::string>{"heat"});
}

TEST(GpuClock, DiscardsASampleWhoseHoldExpired) {
  ScriptedGpu gpu({{900}, {7777, 0, true}, {100}});
  GpuClock clock(gpu, {.ctx = "gpu"});
  EXPECT_EQ(times(clock, 2)[1], 100);
  EXPECT_EQ(clock.notes(1).timer, "held");
  EXPECT_EQ(clock.notes(1).discarded_samples, 1);
}

TEST(GpuClock, StopsHoldingACallThatWaitsWithinABoundedTime) {
  const GpuSpan expired{7777, 9e9, true};
  ScriptedGpu gpu({{900, 9e9}, expired, expired, expired, {300}});
  GpuClock clock(gpu, {.ctx = "gpu"});
  EXPECT_EQ(times(clock, 3), (std::vector<double>{900, 300, 300}));
  EXPECT_EQ(gpu.log, "UHHHUU");
  EXPECT_EQ(gpu.longest_hold_ns, 250e6);
  EXPECT_EQ(clock.notes(2).timer, "unheld");
  EXPECT_EQ(clock.notes(2).discarded_samples, 3);
}

TEST(GpuClock, RetakesAThrottledSampleUnlessTheClockStaysLow) {
  ScriptedGpu gpu(
      {{100, 0, false, 2000}, {200, 0, false, 1000}, {101, 0, false, 1990}, {300, 0, false, 700}});
  GpuClock clock(gpu, {.ctx = "gpu"});
  EXPECT_EQ(times(clock, 4), (std::vector<double>{100, 101, 300, 300}));
  EXPECT_EQ(clock.notes(2).discarded_samples, 3);
  EXPECT_EQ(clock.notes(2).clock_mhz, 700);
}

TEST(GpuClock, EmptiesTheCacheBeforeEachColdAttempt) {
  ScriptedGpu gpu({{900}, {7777, 0, true}, {100}});
  GpuClock clock(gpu, {.ctx = "gpu", .cold = true});
  times(clock, 2);
  EXPECT_EQ(gpu.log, "fUfHfH");

  gpu.log.clear();
  GpuClock on_the_wall(gpu, {.ctx = "gpu", .whole_call = true, .cold = true});
  times(on_the_wall, 2);
  EXPECT_EQ(gpu.log, "ff");
  EXPECT_EQ(on_the_wall.notes(2).timer, "wall");
}

}  // namespace
}  // namespace opperf::worker
