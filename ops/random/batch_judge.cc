// Judges a batch by how many of its draws fall between cuts, whose probabilities come from the
// exact distribution function. That costs a few evaluations for each run, and not one for each
// draw.
#include <algorithm>
#include <cmath>

#include "ops/random/batch.h"
#include "ops/random/evidence.h"
#include "ops/random/probability.h"
#include "runtime/convert.h"
#include "runtime/error.h"

namespace opperf::rng {
namespace {

/// Of more runs than this, stretches that are spread evenly are counted. All are held to their
/// range.
constexpr int64_t kMostRuns = 4096;
constexpr int64_t kStretch = 128;

bool is_count(Law law) { return law >= Law::poisson; }

/// The same distribution under the simplest law and with ordered parameters.
Distribution canonical(Distribution d) {
  if (d.law == Law::uniform && d.b < d.a) std::swap(d.a, d.b);
  if (d.law == Law::normal) d.b = std::abs(d.b);
  if (d.law == Law::generalized_negative_binomial && d.a * d.b < 1e-12) d.law = Law::poisson;
  return d;
}

struct Range {
  double low;
  double high;
};

Range support(const Distribution& d) {
  if (d.law == Law::uniform) return {d.a, d.b};
  if (d.law == Law::normal) return d.b == 0 ? Range{d.a, d.a} : Range{-HUGE_VAL, HUGE_VAL};
  if (d.law == Law::binomial) return {d.b == 1 ? d.a : 0, d.b == 0 ? 0 : d.a};
  const bool is_zero = d.a == 0 || (d.law == Law::gamma && d.b == 0) ||
                       (d.law == Law::negative_binomial && d.b == 1);
  return {0, is_zero ? 0 : HUGE_VAL};
}

double cdf(const Distribution& d, double x) {
  const Range range = support(d);
  if (x < range.low || x >= range.high) return x < range.low ? 0 : 1;
  const double k = std::floor(x);
  switch (d.law) {
    case Law::uniform:
      return (x - d.a) / (d.b - d.a);
    case Law::normal:
      return normal_cdf((x - d.a) / d.b);
    case Law::exponential:
      return -std::expm1(-x * d.a);
    case Law::gamma:
      return gamma_cdf(d.a, x / d.b);
    case Law::poisson:
      return 1 - gamma_cdf(k + 1, d.a);
    case Law::negative_binomial:
      return beta_cdf(d.a, k + 1, d.b, 1 - d.b);
    case Law::generalized_negative_binomial:
      return beta_cdf(1 / d.b, k + 1, 1 / (1 + d.a * d.b), 1 / (1 + 1 / (d.a * d.b)));
    case Law::binomial:
      return beta_cdf(d.a - k, k + 1, 1 - d.b, d.b);
  }
  return 0;
}

/// Wilson and Hilferty's approximation, or that of the power law near 0.
double near_gamma_quantile(double shape, double score) {
  if (shape <= 0) return 0;
  const double root = 1 - 1 / (9 * shape) + score / (3 * std::sqrt(shape));
  const double near_zero = std::exp((std::log(normal_cdf(score)) + log_gamma(shape + 1)) / shape);
  return std::max(shape * root * root * root, near_zero);
}

/// Near the quantile that belongs to a standard normal value. An error here only costs power.
double near_quantile(const Distribution& d, double score) {
  const auto count = [&](double mean, double dispersion) {
    return dispersion * near_gamma_quantile(mean / dispersion, score);
  };
  switch (d.law) {
    case Law::uniform:
      return d.a + (d.b - d.a) * normal_cdf(score);
    case Law::normal:
      return d.a + d.b * score;
    case Law::exponential:
      return -std::log(normal_cdf(-score)) / d.a;
    case Law::gamma:
      return d.b * near_gamma_quantile(d.a, score);
    case Law::poisson:
      return count(d.a, 1);
    case Law::negative_binomial:
      return count(d.a * (1 - d.b) / d.b, 1 / d.b);
    case Law::generalized_negative_binomial:
      return count(d.a, 1 + d.a * d.b);
    case Law::binomial:
      return d.a * d.b + score * std::sqrt(d.a * d.b * (1 - d.b));
  }
  return 0;
}

class BatchJudge {
 public:
  BatchJudge(std::string_view name, std::array<DType, 2> dtypes) : name_(name) {
    for (const DType dtype : dtypes) {
      if (!is_floating(dtype)) continue;
      const FloatLimits own = float_limits(dtype);
      limits_ = {std::max(limits_.epsilon, own.epsilon),
                 std::max(limits_.smallest_normal, own.smallest_normal),
                 std::min(limits_.largest, own.largest)};
    }
  }

  void require_possible(const Distribution& d, std::span<const double> draws, int64_t first) const {
    const Range range = support(d);
    // Other libraries hold parameters in float32, whatever the dtype.
    const double low = range.low - slack(d, range.low, kFloatEpsilon);
    const double high = range.high + slack(d, range.high, kFloatEpsilon);
    for (int64_t i = 0; i < std::ssize(draws); ++i) {
      const double x = draws[i];
      const bool possible = std::isinf(x)
                                ? cdf(d, std::copysign(limits_.largest / 2, x)) != (x > 0 ? 1 : 0)
                                : x >= low && x <= high && (!is_count(d.law) || x == std::floor(x));
      if (!possible)
        fail("element ", first + i, " of ", name_, " is ", x,
             ", which its distribution never gives");
    }
  }

  void count(const Distribution& d, std::span<const double> draws) {
    Cuts cuts;
    double at = -limits_.largest / 2;
    for (size_t i = 0; i < cuts.size(); ++i) {
      double near = near_quantile(d, kCutScores[i]);
      if (is_count(d.law)) near = std::floor(near) + 0.5;
      if (near > at) at = std::min(near, limits_.largest / 2);
      const double reach = slack(d, at, std::min(limits_.epsilon, kFloatEpsilon));
      const double least = cdf(d, at - reach);
      const double most = is_count(d.law) && reach < 0.5 ? least : cdf(d, at + reach);
      cuts[i] = {at, std::max(0.0, least - kCdfError), std::min(1.0, most + kCdfError)};
    }
    evidence_.add(draws, cuts);
  }

  void finish(int64_t row) const { evidence_.require_fit(name_, row); }

 private:
  static constexpr double kFloatEpsilon = 0x1p-23;

  /// How far storing a draw near x, and computing it with this epsilon, may move it.
  double slack(const Distribution& d, double x, double epsilon) const {
    double terms = std::abs(x);
    if (d.law == Law::uniform || d.law == Law::normal) terms += std::abs(d.a) + std::abs(d.b);
    if (d.law == Law::exponential) terms += 1 / d.a;
    return limits_.epsilon * std::abs(x) + 4 * epsilon * terms + limits_.smallest_normal;
  }

  std::string_view name_;
  FloatLimits limits_ = float_limits(DType::float64);
  Evidence evidence_;
};

double element(const Tensor& tensor, int64_t i) {
  double value = 0;
  if (tensor)
    convert(tensor.as<char>() + i * size_of(tensor.dtype), tensor.dtype, &value, DType::float64, 1);
  return value;
}

}  // namespace

void judge_draws(const Batch& batch, std::string_view name, std::array<DType, 2> dtypes) {
  if (batch.out.size() == 0) return;
  const int64_t runs = batch.parameters[0].size();
  const int64_t run = batch.run();
  const int64_t step = (runs + kMostRuns - 1) / kMostRuns;
  BatchJudge judge(name, dtypes);
  for (int64_t i = 0; i < runs; ++i) {
    const Distribution given{batch.law, element(batch.parameters[0], i),
                             element(batch.parameters[1], i)};
    if (!given.is_valid()) continue;  // libraries differ here, and none is wrong
    const Distribution d = canonical(given);
    const std::span<const double> draws(batch.out.as<double>() + i * run, run);
    judge.require_possible(d, draws, i * run);
    if (i / kStretch % step == 0) judge.count(d, draws);
  }
  judge.finish(batch.out.shape.rank() > 0 ? batch.out.shape.back() : 1);
}

}  // namespace opperf::rng
