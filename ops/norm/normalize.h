// Every layer that computes gamma z + beta, where z = (x - mean) / sqrt(variance + eps). An
// operator describes its call as a `NormLayer`, and the kernels below serve both passes of all of
// them.
#pragma once

#include <cmath>

#include "runtime/call.h"
#include "runtime/portable.h"

namespace opperf {

/// How a layer finds the statistics of a line, and stores them.
struct NormRules {
  enum class Stored : uint8_t { std, inverse_std, variance };

  double eps = 0;
  bool is_centered = true;  ///< otherwise the mean is taken as 0
  bool is_averaged = true;  ///< otherwise the variance is the sum of squares
  Stored stored = Stored::std;
  double momentum = 0;
  bool is_fixed = false;  ///< the moving statistics are used, and not updated

  /// The value that is stored for a variance, given sqrt(variance + eps) too.
  OPPERF_HD double spread_of(double variance, double std) const {
    return stored == Stored::std ? std : stored == Stored::variance ? variance : 1 / std;
  }
  OPPERF_HD double inverse_std_of(double spread) const {
    if (stored == Stored::variance) return 1 / std::sqrt(spread + eps);
    return stored == Stored::std ? 1 / spread : spread;
  }
};

OPPERF_HD double moved(double moving, double batch, double momentum) {
  return moving * momentum + batch * (1 - momentum);
}

/// The result is the call's first output. All tensors but the data may be null.
struct NormLayer {
  Shape shape;  ///< as which the data is seen
  Shape kept;   ///< with 1 for each axis that a line covers
  NormRules rules;
  Tensor data;
  Tensor gradient;
  // A value for each line.
  Tensor mean;
  Tensor spread;
  Tensor moving_mean;
  Tensor moving_variance;
  // A value for each position on `axis`.
  Tensor gamma;
  Tensor beta;
  Tensor gamma_gradient;
  Tensor beta_gradient;
  int axis = 0;
  /// The lines lie along that axis. Otherwise line i takes element i % `period()` of the vectors.
  bool by_member = true;

  int64_t period() const { return by_member ? 0 : shape[axis]; }

  /// For a call with the inputs data, gamma and beta, and the outputs result, mean and spread.
  static NormLayer affine(const Call& call, const Shape& shape, const Shape& kept, int axis,
                          bool by_member, const NormRules& rules) {
    const auto gradient = [&](size_t i) { return call.is_backward ? call.in_grad[i] : Tensor(); };
    return {.shape = shape,
            .kept = kept,
            .rules = rules,
            .data = call.in[0],
            .gradient = gradient(0),
            .mean = call.out[1],
            .spread = call.out[2],
            .gamma = call.in[1],
            .beta = call.is_backward ? Tensor() : call.in[2],
            .gamma_gradient = gradient(1),
            .beta_gradient = gradient(2),
            .axis = axis,
            .by_member = by_member};
  }

  /// Stores the statistics of a line in tensors of T, and returns 1 / sqrt(variance + eps).
  template <class T>
  double record(int64_t line, double center, double variance) const {
    const double std = std::sqrt(variance + rules.eps);
    if (mean) mean.as<T>()[line] = static_cast<T>(center);
    if (spread) spread.as<T>()[line] = static_cast<T>(rules.spread_of(variance, std));
    if (moving_mean && !rules.is_fixed) {
      const auto move = [&](T& moving, double batch) {
        moving = static_cast<T>(moved(moving, batch, rules.momentum));
      };
      move(moving_mean.as<T>()[line], center);
      move(moving_variance.as<T>()[line], variance);
    }
    return 1 / std;
  }
};

/// In float64. A gradient works out the statistics again, since the stored ones may be rounded.
void normalize_plain(Call& call, const NormLayer& layer);
/// See `Gradient::terms`.
void normalize_terms(Call& call, const NormLayer& layer);

/// In float32, on data and a result that are `Floats`, and with a stored spread. It returns false
/// where `is_coarse`.
bool normalize_tuned(Call& call, const NormLayer& layer);
/// Only stores the statistics, in float32.
void measure_tuned(Call& call, const NormLayer& layer);
/// Whether the stored means are too coarse for a gradient in float32.
bool is_coarse(const NormLayer& layer);

namespace gpu {

/// A gradient works out the statistics again if their spread is null, or has only 16 bits.
void normalize(Call& call, const NormLayer& layer);

}  // namespace gpu

/// One of those kernels, on the layer that `kLayerOf` makes of a call.
template <auto kKernel, auto kLayerOf>
auto on_layer(Call& call) {
  return kKernel(call, kLayerOf(call));
}

}  // namespace opperf
