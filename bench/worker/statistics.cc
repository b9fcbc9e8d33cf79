#include "bench/worker/statistics.h"

#include <algorithm>
#include <cmath>

namespace opperf::worker {

double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], position - static_cast<double>(below));
}

double quantile_of(std::vector<double> samples, double share) {
  std::sort(samples.begin(), samples.end());
  return quantile(samples, share);
}

std::optional<std::array<double, 2>> median_interval(const std::vector<double>& sorted) {
  // The number of samples below the median is binomial(n, 1/2). Count the outcomes in a 2.5% tail.
  const auto n = static_cast<double>(sorted.size());
  double log_probability = -n * std::log(2.0);
  double tail = 0;
  size_t outcomes = 0;
  while ((tail += std::exp(log_probability)) <= 0.025) {
    const auto k = static_cast<double>(outcomes++);
    log_probability += std::log((n - k) / (k + 1));
  }
  if (outcomes == 0) return std::nullopt;
  return {{sorted[outcomes - 1], sorted[sorted.size() - outcomes]}};
}

}  // namespace opperf::worker
