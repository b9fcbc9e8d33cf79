#include "bench/side/gpu_clock.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "bench/worker/sampler.h"
#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

/// Of one sample, for each cause of a discard.
constexpr int kAttempts = 3;
constexpr double kShortestHoldNs = 10e6;
constexpr double kLongestHoldNs = 250e6;
/// Below this share of the pass's best clock, the GPU is throttled. Steady heavy work stays above.
constexpr double kThrottledShare = 0.75;
constexpr std::chrono::milliseconds kRecovery{20};

}  // namespace

GpuClock::GpuClock(GpuBackend& backend, const worker::CaseSpec& spec)
    : backend_(backend),
      index_(parse_device(spec.ctx).index),
      is_cold_(spec.cold),
      on_the_wall_(spec.whole_call) {}

GpuSpan GpuClock::measure(const std::function<void()>& calls, double hold_ns) {
  if (is_cold_) backend_.empty_cache(index_);
  if (!on_the_wall_) return backend_.time(index_, calls, {hold_ns, true});
  backend_.synchronize(index_);
  return {.device_ns = worker::wall_ns([&] {
            calls();
            backend_.synchronize(index_);
          })};
}

GpuSpan GpuClock::without_launches(const std::function<void()>& calls) {
  // The first batch loads kernels and allocates, both of which wait for a held stream.
  if (spans_.empty() || !holds_ || on_the_wall_) return measure(calls, 0);
  const double hold_ns = std::min(kShortestHoldNs + 4 * spans_.back().launch_ns, kLongestHoldNs);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const GpuSpan span = measure(calls, hold_ns);
    if (!span.hold_expired) return span;
    ++discarded_;
  }
  // A host that is merely interrupted does not outlast the hold that often.
  holds_ = false;
  return measure(calls, 0);
}

double GpuClock::elapsed_ns(const std::function<void()>& calls) {
  GpuSpan span = without_launches(calls);
  const auto is_throttled = [&] { return span.clock_mhz < kThrottledShare * best_mhz_; };
  for (int attempt = 1; attempt < kAttempts && is_throttled(); ++attempt) {
    ++discarded_;
    std::this_thread::sleep_for(kRecovery);
    span = without_launches(calls);
  }
  // A clock that stays low is the one that this work gets.
  best_mhz_ = is_throttled() ? span.clock_mhz : std::max(best_mhz_, span.clock_mhz);
  spans_.push_back(span);
  return span.device_ns;
}

worker::GpuNotes GpuClock::notes(size_t batches) const {
  const auto median = [&](double GpuSpan::*figure) {
    std::vector<double> values;
    for (size_t i = spans_.size() - std::min(batches, spans_.size()); i < spans_.size(); ++i)
      values.push_back(spans_[i].*figure);
    std::sort(values.begin(), values.end());
    return values.empty() ? 0 : worker::quantile(values, 0.5);
  };
  const GpuCondition condition = backend_.condition(index_);
  return {.timer = on_the_wall_ ? "wall" : (holds_ ? "held" : "unheld"),
          .launch_ns = median(&GpuSpan::launch_ns),
          .discarded_samples = discarded_,
          .clock_mhz = median(&GpuSpan::clock_mhz),
          .memory_mhz = condition.memory_mhz.value_or(0),
          .knows_throttling = condition.throttled_by.has_value(),
          .throttled_by = condition.throttled_by.value_or(std::vector<std::string>())};
}

}  // namespace opperf::bench
