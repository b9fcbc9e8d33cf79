#include "bench/worker/gpu_clock.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "bench/worker/sampler.h"
#include "bench/worker/statistics.h"

namespace opperf::worker {
namespace {

/// Of one sample, for each cause of a discard.
constexpr int kAttempts = 3;
constexpr double kShortestHoldNs = 10e6;
constexpr double kLongestHoldNs = 250e6;
/// Below this share of the pass's best clock, the GPU is throttled. Steady heavy work stays above.
constexpr double kThrottledShare = 0.75;
constexpr std::chrono::milliseconds kRecovery{20};
/// Waiting for an idle GPU takes a few microseconds.
constexpr double kIdleWaitNs = 20'000;
/// A GPU that was idle may take so much longer than one that was held.
constexpr double kUnheldFactor = 1.25;
/// Less than any kernel adds to the time between two events.
constexpr double kShortestKernelNs = 300;

}  // namespace

void GpuClock::make_ready(const Step& prepare) {
  prepare();
  if (is_cold_) timer_.empty_cache();
  timer_.synchronize();
}

GpuSpan GpuClock::measure(const Step& prepare, const Step& calls, double hold_ns) {
  make_ready(prepare);
  if (on_the_wall_) {
    return {.device_ns = wall_ns([&] {
              calls();
              timer_.synchronize();
            })};
  }
  GpuSpan span = timer_.time(calls, hold_ns);
  // The events see one stream. A call that leaves work on another goes on the wall, with all of it.
  const double stray_ns = wall_ns([&] { timer_.synchronize(); });
  const bool has_stray_work = stray_ns > kIdleWaitNs + span.device_ns / 10;
  samples_with_stray_work_ = has_stray_work ? samples_with_stray_work_ + 1 : 0;
  if (has_stray_work) span.device_ns += stray_ns;
  if (samples_with_stray_work_ == kAttempts) on_the_wall_ = true;
  return span;
}

double GpuClock::cost_ns() {
  if (on_the_wall_ || !holds_) return 0;
  for (int attempt = events_ns_ < 0 ? 0 : kAttempts; attempt < kAttempts; ++attempt) {
    const double ns = timer_.time([] {}, kShortestHoldNs).device_ns;
    events_ns_ = attempt == 0 ? ns : std::min(events_ns_, ns);
  }
  return events_ns_;
}

GpuSpan GpuClock::without_launches(const Step& prepare, const Step& calls) {
  // The first batch loads kernels and allocates, both of which wait for a held stream.
  if (spans_.empty() || !holds_ || on_the_wall_) return measure(prepare, calls, 0);
  const double hold_ns = std::min(kShortestHoldNs + 4 * spans_.back().launch_ns, kLongestHoldNs);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const GpuSpan span = measure(prepare, calls, hold_ns);
    if (!span.hold_expired) return span;
    ++discarded_;
  }
  // A host that is merely interrupted does not outlast the hold that often.
  holds_ = false;
  return measure(prepare, calls, 0);
}

void GpuClock::look_for_other_streams(const Step& prepare, const Step& calls) {
  for (int attempt = 0; attempt < 2 * kAttempts; ++attempt) {
    const double seen_ns = without_launches(prepare, calls).device_ns;
    if (on_the_wall_) return;
    if (seen_ns < cost_ns() + kShortestKernelNs) continue;
    make_ready(prepare);
    calls();
    // What is left after the launches cannot take longer than all that the events saw.
    if (wall_ns([&] { timer_.synchronize(); }) < kIdleWaitNs + kUnheldFactor * seen_ns) return;
  }
  on_the_wall_ = true;
}

double GpuClock::elapsed_ns(const Step& prepare, const Step& calls) {
  GpuSpan span = without_launches(prepare, calls);
  const auto is_throttled = [&] {
    return !on_the_wall_ && span.clock_mhz < kThrottledShare * best_mhz_;
  };
  for (int attempt = 1; attempt < kAttempts && is_throttled(); ++attempt) {
    ++discarded_;
    std::this_thread::sleep_for(kRecovery);
    span = without_launches(prepare, calls);
  }
  // A clock that stays low is the one that this work gets.
  best_mhz_ = is_throttled() ? span.clock_mhz : std::max(best_mhz_, span.clock_mhz);
  spans_.push_back(span);
  return span.device_ns;
}

GpuNotes GpuClock::notes(size_t count) const {
  const auto median = [&](double GpuSpan::*figure) {
    std::vector<double> values;
    for (size_t i = spans_.size() - std::min(count, spans_.size()); i < spans_.size(); ++i)
      values.push_back(spans_[i].*figure);
    return values.empty() ? 0 : quantile_of(values, 0.5);
  };
  const GpuCondition condition = timer_.condition();
  return {.timer = on_the_wall_ ? "wall" : (holds_ ? "held" : "unheld"),
          .launch_ns = median(&GpuSpan::launch_ns),
          .discarded_samples = discarded_,
          .clock_mhz = median(&GpuSpan::clock_mhz),
          .memory_mhz = condition.memory_mhz.value_or(0),
          .knows_throttling = condition.throttled_by.has_value(),
          .throttled_by = condition.throttled_by.value_or(std::vector<std::string>())};
}

}  // namespace opperf::worker
