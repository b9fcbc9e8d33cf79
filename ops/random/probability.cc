#include "ops/random/probability.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace opperf::rng {
namespace {

constexpr double kLogRootTwoPi = 0.91893853320467274178;
/// From here on the saddlepoint approximation is within `kCdfError`, and the expansions get long.
constexpr double kLargeShape = 1e4;
constexpr int kMostTerms = 5000;

/// log(x!) less Stirling's formula for it.
double stirling_error(double x) {
  if (x < 15) return log_gamma(x + 1) - (x + 0.5) * std::log(x) + x - kLogRootTwoPi;
  const double s = 1 / (x * x);
  return (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188)))) / x;
}

/// x log(x / mean) - excess, for excess = x - mean.
double deviance(double x, double mean, double excess) {
  const double v = 0.5 * excess / (0.5 * x + 0.5 * mean);
  if (!(std::abs(v) < 0.1)) return x * (std::log(x) - std::log(mean)) - excess;
  const double s = v * v;
  double series = 0;
  for (const double c : {1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3}) {
    series = (series + c) * s;
  }
  return v * (excess + x * (2 * series));
}

/// Lugannani and Rice's formula, from the standardized value, its deviance, and the skewness.
double saddlepoint_cdf(double score, double deviance, double skewness) {
  const double root = std::copysign(std::sqrt(2 * deviance), score);
  const double correction = std::abs(score) < 1e-4 ? skewness / 6 : 1 / root - 1 / score;
  return normal_cdf(root) + std::exp(-deviance - kLogRootTwoPi) * correction;
}

/// 1 / (first + a1 / (b1 + a2 / (b2 + ...))) by Lentz's method, where `term(n)` gives an and bn.
template <class Term>
double continued_fraction(double first, const Term& term) {
  const auto nonzero = [](double x) { return std::abs(x) < 1e-300 ? 1e-300 : x; };
  double value = nonzero(first);
  double c = value;
  double d = 0;
  for (int n = 1; n < kMostTerms; ++n) {
    const auto [a, b] = term(n);
    d = 1 / nonzero(b + a * d);
    c = nonzero(b + a / c);
    value *= c * d;
    if (std::abs(c * d - 1) < 1e-15) break;
  }
  return 1 / value;
}

/// Converges fast for x below the mean.
double lower_beta(double a, double b, double x, double y) {
  const double fraction = continued_fraction(1, [&](int n) {
    const double m = std::floor(n / 2.0);
    const double top = n % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
    return std::pair(top * x / ((a + (n - 1)) * (a + n)), 1.0);
  });
  return std::exp(log_binomial_mass(a, b, x, y)) * b / (a + b) * fraction;
}

/// log(x), for y = 1 - x.
double log_of(double x, double y) { return x < 0.5 ? std::log(x) : std::log1p(-y); }

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double log_poisson_mass(double k, double mean) {
  if (k == 0) return -mean;
  return -stirling_error(k) - deviance(k, mean, k - mean) - 0.5 * std::log(k) - kLogRootTwoPi;
}

double log_binomial_mass(double successes, double failures, double p, double q) {
  const double n = successes + failures;
  if (successes == 0) return n * log_of(q, p);
  if (failures == 0) return n * log_of(p, q);
  const double excess = successes * q - failures * p;
  return stirling_error(n) - stirling_error(successes) - stirling_error(failures) -
         deviance(successes, n * p, excess) - deviance(failures, n * q, -excess) +
         0.5 * std::log(1 / successes + 1 / failures) - kLogRootTwoPi;
}

double normal_cdf(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }

double gamma_cdf(double shape, double x) {
  if (x <= 0 || std::isinf(x)) return x > 0 ? 1 : 0;
  if (shape > kLargeShape) {
    const double spread = std::sqrt(shape);
    return saddlepoint_cdf((x - shape) / spread, deviance(shape, x, shape - x), 2 / spread);
  }
  const double mass = std::exp(log_poisson_mass(shape, x));
  if (x > shape + 1) {
    return 1 - mass * shape * continued_fraction(x + 1 - shape, [&](int n) {
                 return std::pair(n * (shape - n), x + 1 - shape + 2 * n);
               });
  }
  double sum = 1;
  double term = 1;
  for (int n = 1; term > 1e-16 * sum; ++n) {
    term *= x / (shape + n);
    sum += term;
  }
  return mass * sum;
}

double beta_cdf(double a, double b, double x, double y) {
  if (x <= 0 || y <= 0) return x > 0 ? 1 : 0;
  const double n = a + b;
  if (std::min(a, b) > kLargeShape) {
    const double excess = a * y - b * x;
    const double spread = std::sqrt(a / n * b);
    return saddlepoint_cdf(-excess / spread,
                           deviance(a, n * x, excess) + deviance(b, n * y, -excess),
                           2 * (b - a) / n / spread);
  }
  if (a > b) return 1 - beta_cdf(b, a, y, x);
  // The fraction would need more digits of y than a double has, and the gamma limit is near enough.
  if (b > 1e8) return gamma_cdf(a, -(b + (a - 1) / 2) * log_of(y, x));
  return x * (n + 2) < a + 1 ? lower_beta(a, b, x, y) : 1 - lower_beta(b, a, y, x);
}

}  // namespace opperf::rng
