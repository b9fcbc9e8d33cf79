#include "bench/verdict/estimate.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace opperf::bench {
namespace {

constexpr double kRightAngle = std::numbers::pi / 2;

/// P(|t| < sqrt(degrees) tan(angle)), which for whole degrees is a finite series in cos(angle).
double central_probability(double angle, int degrees) {
  const bool odd = degrees % 2 == 1;
  const double cosine = std::cos(angle);
  double term = odd ? cosine : 1;
  double series = 0;
  for (int power = odd ? 1 : 0; power <= degrees - 2; power += 2) {
    series += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  series *= std::sin(angle);
  return odd ? (angle + series) / kRightAngle : series;
}

}  // namespace

double student_quantile(double tail, int degrees) {
  double low = 0;
  double high = kRightAngle;
  for (int step = 0; step < 45; ++step) {
    const double middle = (low + high) / 2;
    (central_probability(middle, degrees) < 1 - 2 * tail ? low : high) = middle;
  }
  return std::sqrt(degrees) * std::tan(high);
}

Estimate Estimate::of(std::vector<double> figures) {
  std::sort(figures.begin(), figures.end());
  const auto count = static_cast<double>(figures.size());
  const auto cut = std::ssize(figures) / 5;
  const auto kept = static_cast<double>(std::ssize(figures) - 2 * cut);
  const double centre = std::accumulate(figures.begin() + cut, figures.end() - cut, 0.0) / kept;
  // The spread is that of the figures with the trimmed ones moved to the nearest that is kept.
  std::fill_n(figures.begin(), cut, figures[cut]);
  std::fill_n(figures.rbegin(), cut, figures.rbegin()[cut]);
  const double mean = std::accumulate(figures.begin(), figures.end(), 0.0) / count;
  double squares = 0;
  for (const double figure : figures) squares += (figure - mean) * (figure - mean);
  return {centre, std::sqrt(squares / (kept * (kept - 1))), static_cast<int>(kept) - 1};
}

}  // namespace opperf::bench
