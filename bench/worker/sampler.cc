#include "bench/worker/sampler.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <limits>
#include <numeric>

#include "bench/worker/statistics.h"

namespace opperf::worker {
namespace {

/// Long enough to even out single calls, and short enough that an interruption spoils few samples.
constexpr double kBatchNs = 100'000;
constexpr double kLeadInNs = 1'000'000;
constexpr int64_t kMostCalls = 1 << 20;
/// The fewest that give an interval.
constexpr int64_t kLeastSamples = 6;
/// How many times over a disturbed pass may overrun its time.
constexpr double kPatience = 4;

class SilentReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

/// Has Google Benchmark run `count` batches under manual time, after `lead_in` untimed ones, and
/// keeps each one's time per call.
void run_batches(const Batch& batch, int64_t lead_in, int64_t count, Samples& samples) {
  samples.per_call_ns.reserve(samples.per_call_ns.size() + count);
  std::exception_ptr error;
  [[maybe_unused]] const auto loop = [&](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) {
      try {
        // The library's set-up has just disturbed the caches, which would slow the first samples.
        for (; lead_in > 0; --lead_in) batch(samples.calls_per_sample);
        const double elapsed = batch(samples.calls_per_sample);
        state.SetIterationTime(elapsed * 1e-9);
        samples.per_call_ns.push_back(elapsed / static_cast<double>(samples.calls_per_sample));
      } catch (...) {
        error = std::current_exception();
        state.SkipWithError("the call failed");
        break;
      }
    }
  };
#ifndef __clang_analyzer__  // which takes the registration for a leak in the library's header
  benchmark::RegisterBenchmark("case", loop)->UseManualTime()->Iterations(count)->Repetitions(1);
#endif
  SilentReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::ClearRegisteredBenchmarks();
  if (error) std::rethrow_exception(error);
}

int64_t calls_per_batch(double call_ns, double batch_ns) {
  return std::min(kMostCalls, static_cast<int64_t>(std::ceil(batch_ns / call_ns)));
}

/// Returns the time per call of the fastest batch.
double warm_up(const Sampling& sampling, const Batch& batch, double batch_ns) {
  int64_t calls = 1;
  int64_t calls_made = 0;
  double spent_ns = 0;
  double fastest_ns = std::numeric_limits<double>::infinity();
  do {
    const double elapsed = std::max(batch(calls), 1.0);
    calls_made += calls;
    spent_ns += elapsed;
    fastest_ns = std::min(fastest_ns, elapsed / static_cast<double>(calls));
    calls = calls_per_batch(fastest_ns, batch_ns);
  } while (calls_made < sampling.warmup_calls || spent_ns < sampling.warmup_seconds * 1e9);
  return fastest_ns;
}

bool is_precise(const std::vector<double>& sorted, double precision) {
  const auto interval = median_interval(sorted);
  const double median = quantile(sorted, 0.5);
  return interval &&
         std::max(median - (*interval)[0], (*interval)[1] - median) <= precision * median;
}

}  // namespace

Samples sample(Sampling sampling, const Batch& batch, double stretch) {
  for (double* seconds :
       {&sampling.warmup_seconds, &sampling.least_seconds, &sampling.most_seconds})
    *seconds /= stretch;
  const double batch_ns = kBatchNs / stretch;
  // The library inspects the machine on first use, which would cool the caches after the warm-up.
  benchmark::CPUInfo::Get();
  Samples samples;
  const double call_ns = warm_up(sampling, batch, batch_ns);
  samples.calls_per_sample = calls_per_batch(call_ns, batch_ns);
  const auto lead_in = static_cast<int64_t>(kLeadInNs / stretch / std::max(call_ns, batch_ns));
  run_batches(batch, lead_in, sampling.samples > 0 ? sampling.samples : kLeastSamples, samples);
  while (sampling.samples == 0) {
    std::vector<double> sorted = samples.per_call_ns;
    std::sort(sorted.begin(), sorted.end());
    const double seconds_per_ns = 1e-9 * static_cast<double>(samples.calls_per_sample);
    const double elapsed = std::accumulate(sorted.begin(), sorted.end(), 0.0) * seconds_per_ns;
    // Time lost to other processes hardly counts, or one stall would leave a handful of samples.
    const double undisturbed =
        quantile(sorted, 0.25) * static_cast<double>(sorted.size()) * seconds_per_ns;
    const double spent = std::clamp(undisturbed, elapsed / kPatience, elapsed);
    if (spent >= sampling.most_seconds) break;
    if (spent >= sampling.least_seconds && is_precise(sorted, sampling.precision)) break;
    // Looking only when the samples have doubled keeps a lucky stretch from ending the sampling.
    const double until =
        std::min(sampling.most_seconds, std::max(sampling.least_seconds, 2 * spent));
    const double per_sample = std::max(spent / static_cast<double>(sorted.size()), 1e-6 / stretch);
    run_batches(batch, lead_in, static_cast<int64_t>(std::ceil((until - spent) / per_sample)),
                samples);
  }
  return samples;
}

Samples sample_singly(const Sampling& sampling, const Batch& batch) {
  benchmark::CPUInfo::Get();
  Samples samples;
  double cycle_ns = 0;
  for (int64_t i = 0; i < std::max<int64_t>(sampling.warmup_calls, 1); ++i)
    cycle_ns = wall_ns([&] { batch(1); });
  const auto fitting = static_cast<int64_t>(sampling.most_seconds * 1e9 / std::max(cycle_ns, 1e3));
  run_batches(batch, 0, sampling.samples > 0 ? sampling.samples : std::max(fitting, kLeastSamples),
              samples);
  return samples;
}

double wall_ns(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace opperf::worker
