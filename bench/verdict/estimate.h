// The centre of a few noisy figures, with bounds that survive outliers.
#pragma once

#include <cmath>
#include <vector>

namespace opperf::bench {

/// The value that Student's t exceeds with probability `tail`, which is below one half.
double student_quantile(double tail, int degrees);

/// A 20% trimmed mean, with Tukey and McLaughlin's standard error, which Yuen's test uses too.
struct Estimate {
  double centre = 0;
  double error = 0;
  int degrees = 0;
  /// The standard deviation of an error that all the figures share, and so cannot show.
  double unseen = 0;

  /// Needs at least two figures.
  static Estimate of(std::vector<double> figures);

  /// One-sided bounds, which the true centre passes with probability `tail`.
  double lower(double tail) const { return centre - margin(tail); }
  double upper(double tail) const { return centre + margin(tail); }
  double margin(double tail) const {
    const double seen = student_quantile(tail, degrees) * error;
    return unseen > 0 ? std::hypot(seen, student_quantile(tail, 100) * unseen) : seen;
  }
};

}  // namespace opperf::bench
