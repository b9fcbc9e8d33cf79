// Probabilities that stay precise for huge parameters, where the textbook sums of log-gamma cancel.
// The masses follow Loader, "Fast and accurate computation of binomial probabilities" (2000).
#pragma once

namespace opperf::rng {

/// std::lgamma, without its write to a global.
double log_gamma(double x);

/// log(mean^k e^-mean / k!), for real k.
double log_poisson_mass(double k, double mean);
/// The log of the chance of that many successes and failures, which may be real, for q = 1 - p.
double log_binomial_mass(double successes, double failures, double p, double q);

/// The distribution functions below are within this of the truth.
inline constexpr double kCdfError = 1e-7;

double normal_cdf(double x);
/// The regularized incomplete gamma function P(shape, x).
double gamma_cdf(double shape, double x);
/// The regularized incomplete beta function I_x(a, b), for y = 1 - x.
double beta_cdf(double a, double b, double x, double y);

}  // namespace opperf::rng
