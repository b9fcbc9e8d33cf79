#include "bench/verdict/stored/allowance.h"

#include <algorithm>
#include <cmath>

#include "bench/worker/statistics.h"

namespace opperf::bench {
namespace {

using reports::Timing;
using reports::Verdict;

// Everything here is a natural logarithm of a ratio.

/// Where a process's pages and threads land can change a case by half for that whole process, and
/// such a case may be the only one in a quiet run, so that nothing in the two files warns of it.
constexpr double kFloor = 0.47;
constexpr double kFloorPerLogPasses = 0.035;
/// The most of a shift that all cases share which is put down to the machine.
constexpr double kMostSharedShift = 0.25;
/// Ratios beyond 2.5 say nothing about the noise: real changes would hide themselves and others.
constexpr double kMostNoise = 0.92;
/// For a time that comes without an interval, and for a disturbed one.
constexpr double kDoubt = 0.2;
/// A scheduler's slice is longer, so that most such samples run without a break.
constexpr double kUnbrokenSampleNs = 1e6;

double log_ratio(const UnpairedTimes& pass) {
  return std::log(pass.after.median_ns / pass.before.median_ns);
}

/// Such a time is only an upper bound: a call of 4 us has read 12 ms in every sample.
bool may_be_inflated(const Timing& timing) {
  const auto calls = static_cast<double>(std::max<int64_t>(1, timing.calls_per_sample));
  return timing.disturbed == true && timing.median_ns * calls > kUnbrokenSampleNs;
}

/// How far the time may be too high, or too low, by its own account.
double own_error(const Timing& timing, bool too_high) {
  const double error =
      timing.ci_ns ? std::abs(std::log((*timing.ci_ns)[too_high ? 0 : 1] / timing.median_ns))
                   : kDoubt;
  return too_high && timing.disturbed == true ? std::hypot(error, kDoubt) : error;
}

/// What noise may add to a ratio in one direction.
struct Allowance {
  double scatter = 0;
  double drift = 0;

  /// `ratios` are sorted, with that direction as the positive one.
  static Allowance of(std::vector<double> ratios, double passes, double false_alarm) {
    const double excess = passes / false_alarm;
    Allowance allowance{kFloor + kFloorPerLogPasses * std::log(std::max(1.0, excess / 20))};
    if (ratios.empty()) return allowance;
    allowance.drift = std::clamp(worker::quantile(ratios, 0.5), 0.0, kMostSharedShift);
    std::erase_if(ratios, [](double ratio) { return std::abs(ratio) > kMostNoise; });
    if (ratios.empty()) return allowance;
    // An exponential tail, which halves the cases at the centre and leaves 5% at `tail`.
    const double centre = std::max(0.0, worker::quantile(ratios, 0.5));
    const double tail = std::max(0.0, ratios[(ratios.size() - 1) * 19 / 20] - centre);
    allowance.scatter = std::hypot(allowance.scatter, tail * std::log10(excess / 2));
    return allowance;
  }

  /// For the ratio of `top` to `bottom`.
  double margin(const Timing& top, const Timing& bottom) const {
    if (may_be_inflated(top)) return HUGE_VAL;
    return drift + std::hypot(scatter, own_error(top, true), own_error(bottom, false));
  }
};

void judge(const UnpairedTimes& pass, const Allowance& slower, const Allowance& faster) {
  reports::Comparison& comparison = *pass.comparison;
  const double ratio = log_ratio(pass);
  const double threshold = std::log1p(comparison.threshold_percent.value_or(0) / 100);
  const double margin = slower.margin(pass.after, pass.before);
  const double low = ratio - margin;
  const double high = ratio + faster.margin(pass.before, pass.after);
  if (ratio > threshold && low > 0) {
    comparison.verdict = Verdict::regressed;
  } else if (ratio < -threshold && high < 0) {
    comparison.verdict = Verdict::improved;
  } else {
    comparison.verdict = high < threshold ? Verdict::unchanged : Verdict::inconclusive;
  }
  if (std::isinf(high - low)) {
    const char* which = !std::isinf(low)   ? "the old time was"
                        : std::isinf(high) ? "both times were"
                                           : "the new time was";
    comparison.reason = std::string(which) + " disturbed, and may be far too high";
    return;
  }
  comparison.ci = {std::exp(low), std::exp(high)};
  if (comparison.verdict == Verdict::inconclusive)
    comparison.detectable_percent = 100 * std::expm1(std::max(threshold, margin));
}

}  // namespace

double judge_unpaired(const std::vector<UnpairedTimes>& passes, double false_alarm) {
  std::vector<double> ratios;
  for (const UnpairedTimes& pass : passes) {
    if (!may_be_inflated(pass.before) && !may_be_inflated(pass.after))
      ratios.push_back(log_ratio(pass));
  }
  std::sort(ratios.begin(), ratios.end());
  std::vector<double> inverses(ratios.size());
  std::transform(ratios.rbegin(), ratios.rend(), inverses.begin(), std::negate<>());
  // Each direction has its own, so that many real gains do not hide a loss.
  const auto count = static_cast<double>(passes.size());
  const Allowance slower = Allowance::of(ratios, count, false_alarm);
  const Allowance faster = Allowance::of(inverses, count, false_alarm);
  for (const UnpairedTimes& pass : passes) judge(pass, slower, faster);
  return ratios.empty() ? 1 : std::exp(worker::quantile(ratios, 0.5));
}

}  // namespace opperf::bench
