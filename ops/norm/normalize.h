// What the normalisation layers share, in terms of the normalised data z = (x - mean) / std.
#pragma once

#include "ops/common/reduce.h"

namespace opperf {

/// 16 bits are too coarse for the statistics that a gradient builds on.
inline DType statistics_dtype(DType data) { return is_half(data) ? DType::float32 : data; }

/// Whether rounding a mean to float32 has moved it by a notable share of the standard deviation.
/// A gradient then needs the plain kernel, which finds the mean again.
template <class InverseStd>
bool has_coarse_means(const Tensor& means, const InverseStd& inverse_std) {
  constexpr float kMostDeviations = 1024;
  const auto* values = means.as<float>();
  int coarse = 0;
  for (int64_t i = 0, count = means.size(); i < count; ++i)
    coarse |= static_cast<int>(std::abs(values[i]) * inverse_std(i) > kMostDeviations);
  return coarse != 0;
}

inline bool has_coarse_means(const Tensor& means, const Tensor& stds) {
  return has_coarse_means(means, [values = stds.as<float>()](int64_t i) { return 1 / values[i]; });
}

/// The factors of `Spread::Formula::centered` that give gamma * z + beta.
class NormalizeFactors {
 public:
  NormalizeFactors(Call& call, int64_t groups)
      : slopes_(call.scratch<float>(groups)),
        offsets_(call.scratch<float>(groups)),
        centers_(call.scratch<float>(groups)) {}

  void set(int64_t group, double mean, double inverse_std, double gamma, double beta) const {
    const SplitDouble center = split_double(mean);
    slopes_[group] = static_cast<float>(gamma * inverse_std);
    offsets_[group] = static_cast<float>(beta - center.low * gamma * inverse_std);
    centers_[group] = center.high;
  }

  Spread job(const float* x, float* out) const {
    return {.formula = Spread::Formula::centered,
            .out = out,
            .x = x,
            .factors = {slopes_, offsets_, centers_}};
  }

 private:
  float* slopes_;
  float* offsets_;
  float* centers_;
};

/// The factors that give the data's gradient, (g - mean(g) - z mean(g z)) gamma / std.
class GradientFactors {
 public:
  GradientFactors(Call& call, const Groups& groups)
      : share_(1 / static_cast<double>(groups.length())),
        scales_(call.scratch<float>(groups.count())),
        slopes_(call.scratch<float>(groups.count())),
        offsets_(call.scratch<float>(groups.count())) {}

  /// `sums` is the `Total::weighted` of x around the means, with g as the weights.
  void set(int64_t group, const Reduction& sums, double inverse_std, double gamma) const {
    scales_[group] = static_cast<float>(gamma * inverse_std);
    slopes_[group] = static_cast<float>(sums.second[group] * share_ * inverse_std * inverse_std);
    offsets_[group] = static_cast<float>(sums.first[group] * share_);
  }

  Spread job(const Reduction& sums, float* out) const {
    return {.formula = Spread::Formula::normalize_gradient,
            .out = out,
            .x = sums.x,
            .y = sums.weights,
            .factors = {scales_, slopes_, sums.centers, offsets_}};
  }

  /// For statistics that do not depend on the data, where the gradient is g gamma / std.
  Spread job_for_fixed_statistics(const Reduction& sums, float* out) const {
    return {
        .formula = Spread::Formula::scaled, .out = out, .x = sums.weights, .factors = {scales_}};
  }

 private:
  double share_;
  float* scales_;
  float* slopes_;
  float* offsets_;
};

}  // namespace opperf
