// Probabilities that stay precise for huge parameters, where the textbook sums of log-gamma cancel.
// The masses follow Loader, "Fast and accurate computation of binomial probabilities" (2000).
#pragma once

#include <cmath>
#include <initializer_list>

#include "ops/random/out_of_line.h"
#include "runtime/portable.h"

namespace opperf::rng {

/// std::lgamma, without its write to a global.
OPPERF_HD_OUT_OF_LINE double log_gamma(double x) {
#ifdef __CUDA_ARCH__
  return lgamma(x);
#else
  int sign = 0;
  return lgamma_r(x, &sign);
#endif
}

/// Whether it is positive, and far from both ends of a double's range.
OPPERF_HD bool is_positive(double value) { return value > 1e-300 && value < 1e300; }

namespace detail {

inline constexpr double kLogRootTwoPi = 0.91893853320467274178;

/// log(x!) less Stirling's formula for it.
OPPERF_HD_OUT_OF_LINE double stirling_error(double x) {
  if (x < 15) return log_gamma(x + 1) - (x + 0.5) * std::log(x) + x - kLogRootTwoPi;
  const double s = 1 / (x * x);
  return (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188)))) / x;
}

/// x log(x / mean) - excess, for excess = x - mean.
OPPERF_HD double deviance(double x, double mean, double excess) {
  const double v = 0.5 * excess / (0.5 * x + 0.5 * mean);
  if (!(std::abs(v) < 0.1)) {
    const double ratio = x / mean;
    return x * (is_positive(ratio) ? std::log(ratio) : std::log(x) - std::log(mean)) - excess;
  }
  const double s = v * v;
  double series = 0;
  for (const double c : {1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3}) {
    series = (series + c) * s;
  }
  return v * (excess + x * (2 * series));
}

/// log(x), for y = 1 - x.
OPPERF_HD double log_of(double x, double y) { return x < 0.5 ? std::log(x) : std::log1p(-y); }

}  // namespace detail

/// log(mean^k e^-mean / k!), for real k.
OPPERF_HD_OUT_OF_LINE double log_poisson_mass(double k, double mean) {
  using namespace detail;
  if (k == 0) return -mean;
  return -stirling_error(k) - deviance(k, mean, k - mean) - 0.5 * std::log(k) - kLogRootTwoPi;
}

/// The log of the chance of that many successes and failures, which may be real, for q = 1 - p.
OPPERF_HD_OUT_OF_LINE double log_binomial_mass(double successes, double failures, double p,
                                               double q) {
  using namespace detail;
  const double n = successes + failures;
  if (successes == 0) return n * log_of(q, p);
  if (failures == 0) return n * log_of(p, q);
  const double excess = successes * q - failures * p;
  return stirling_error(n) - stirling_error(successes) - stirling_error(failures) -
         deviance(successes, n * p, excess) - deviance(failures, n * q, -excess) +
         0.5 * std::log(1 / successes + 1 / failures) - kLogRootTwoPi;
}

/// The distribution functions below are within this of the truth.
inline constexpr double kCdfError = 1e-7;

double normal_cdf(double x);
/// The regularized incomplete gamma function P(shape, x).
double gamma_cdf(double shape, double x);
/// The regularized incomplete beta function I_x(a, b), for y = 1 - x.
double beta_cdf(double a, double b, double x, double y);

}  // namespace opperf::rng
