#include "bench/machine/timers.h"

#include <algorithm>
#include <ctime>

#include "bench/worker/contention.h"
#include "bench/worker/statistics.h"
#include "reports/units.h"

namespace opperf::bench {
namespace {

/// A sample lasts 0.1 ms, so a clock this coarse or this slow is wrong by 1% and 2%.
constexpr double kCoarsestNs = 1000;
constexpr double kCostliestNs = 2000;
constexpr double kSpinTolerance = 0.02;
/// The speed of a core is less steady than a clock.
constexpr double kWorkTolerance = 0.1;
constexpr int kAttempts = 5;

double now_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

/// Returns the time that really passed, which is up to one reading longer.
double spin(clockid_t clock, double ns) {
  const double start = now_ns(clock);
  double passed = 0;
  while (passed < ns) passed = now_ns(clock) - start;
  return passed;
}

/// Each step waits for the one before it, so the time is in proportion to their number.
void multiply(int64_t steps) {
  uint64_t value = 3;
  for (int64_t i = 0; i < steps; ++i) {
    value *= value;
    asm volatile("" : "+r"(value));
  }
}

double median_of(std::vector<double> values) { return worker::quantile_of(std::move(values), 0.5); }

/// The median, as the benchmark of a kernel would give it.
double sampled_ns(const Stopwatch& stopwatch, const std::function<void()>& call) {
  const worker::Batch batch = [&](int64_t calls) {
    return stopwatch([&] {
      for (int64_t i = 0; i < calls; ++i) call();
    });
  };
  return median_of(worker::sample({.warmup_seconds = 0.002, .samples = 15}, batch).per_call_ns);
}

TimerCheck check_resolution(const Stopwatch& stopwatch) {
  // A coarse clock gives only multiples of its tick, whatever the length of the work.
  std::vector<double> times = {0};
  for (int64_t steps = 0; steps < 4000; ++steps)
    times.push_back(stopwatch([&] { multiply(steps); }));
  std::sort(times.begin(), times.end());
  double tick = 0;
  for (size_t i = 1; i < times.size(); ++i) {
    const double gap = times[i] - times[i - 1];
    if (gap > 0 && (tick == 0 || gap < tick)) tick = gap;
  }
  return {"resolution", "the smallest step between two times", tick, 1e-3, kCoarsestNs};
}

TimerCheck check_cost(const Stopwatch& stopwatch) {
  std::vector<double> times(1001);
  for (double& time : times) time = stopwatch([] {});
  return {"cost", "the time of nothing", median_of(times), 0, kCostliestNs};
}

TimerCheck check_spin(const Stopwatch& stopwatch, const char* name, double ns) {
  // The scheduler keeps the thread's time with a clock of its own. Some sandboxes count only whole
  // milliseconds there, and the hardware's uncorrected counter must do.
  const auto step_of = [](clockid_t clock) {
    return median_of({spin(clock, 1), spin(clock, 1), spin(clock, 1)});
  };
  const bool fine = step_of(CLOCK_THREAD_CPUTIME_ID) < 10'000;
  const clockid_t clock = fine ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC_RAW;
  const double overshoot = 3 * step_of(clock);
  return {name,
          "a spin of " + reports::duration_text(ns) +
              (fine ? " by the thread's CPU time" : " by the raw counter"),
          sampled_ns(stopwatch, [&] { spin(clock, ns); }), ns * (1 - kSpinTolerance),
          ns * (1 + kSpinTolerance) + overshoot};
}

/// The short call is timed in batches, and the long one alone.
TimerCheck check_linearity(const Stopwatch& stopwatch) {
  constexpr int64_t kSteps = 2000;
  const double expected = 100 * sampled_ns(stopwatch, [] { multiply(kSteps); });
  return {"linearity", "100 times the work of a short call",
          sampled_ns(stopwatch, [] { multiply(100 * kSteps); }), expected * (1 - kWorkTolerance),
          expected * (1 + kWorkTolerance)};
}

}  // namespace

bool TimerReport::passed() const {
  return std::all_of(checks.begin(), checks.end(),
                     [](const TimerCheck& check) { return check.passed(); });
}

TimerReport check_timers(const Stopwatch& stopwatch) {
  TimerReport report;
  bool failed_in_peace = false;
  const auto add = [&](const std::function<TimerCheck()>& check) {
    const worker::ContentionWatch watch;
    // A faulty timer fails every time, and noise does not.
    TimerCheck outcome = check();
    for (int attempt = 1; attempt < kAttempts && !outcome.passed(); ++attempt) outcome = check();
    failed_in_peace |= !outcome.passed() && watch.waiting_share() <= worker::kDisturbedShare;
    report.checks.push_back(outcome);
  };
  add([&] { return check_resolution(stopwatch); });
  add([&] { return check_cost(stopwatch); });
  // The sampler could not end with a clock that stands still.
  if (report.checks[0].measured_ns > 0) {
    add([&] { return check_spin(stopwatch, "short_spin", 40'000); });
    add([&] { return check_spin(stopwatch, "long_spin", 1'000'000); });
    add([&] { return check_linearity(stopwatch); });
  }
  report.excused = !report.passed() && !failed_in_peace;
  return report;
}

}  // namespace opperf::bench
