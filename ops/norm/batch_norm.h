#pragma once

#include <optional>

#include "ops/common/groups.h"
#include "ops/norm/normalize.h"
#include "runtime/operator.h"

namespace opperf::batch_norm {

enum Input : uint8_t { kData, kGamma, kBeta, kMovingMean, kMovingVar };
enum Output : uint8_t { kOutput, kMean, kSpread };

struct Settings {
  double eps = 1e-3;
  double momentum = 0.9;
  bool fix_gamma = true;
  bool use_global_stats = false;
  bool output_mean_var = false;
  int64_t axis = 1;
  bool cudnn_off = false;
  std::optional<double> min_calib_range;
  std::optional<double> max_calib_range;
  /// Not a parameter: BatchNorm_v1 returns the variance itself, and not 1 / sqrt(variance + eps).
  bool returns_variance = false;

  /// The parameters that BatchNorm_v1 has too.
  template <class P>
  static void describe_common(Fields<P>& f, const char* statistics_help) {
    f.add("eps", &Settings::eps, "Is added to the variance.").at_least(0);
    f.add("momentum", &Settings::momentum, "The weight of the old moving statistics.");
    f.add("fix_gamma", &Settings::fix_gamma, "Takes gamma as 1, with a gradient of 0.")
        .timed({"false"});
    f.add("use_global_stats", &Settings::use_global_stats,
          "Uses the moving statistics in training too, and leaves them as they are.");
    f.add("output_mean_var", &Settings::output_mean_var, statistics_help);
  }

  static void describe(Fields<Settings>& f) {
    describe_common(f, "Also returns the mean and 1 / sqrt(variance + eps).");
    f.add("axis", &Settings::axis, "The axis of the channels.");
    f.add("cudnn_off", &Settings::cudnn_off, "On a GPU: never uses cuDNN.");
    f.add("min_calib_range", &Settings::min_calib_range, "For quantisation; must be None.");
    f.add("max_calib_range", &Settings::max_calib_range, "For quantisation; must be None.");
  }

  bool uses_batch_statistics(const Call& call) const {
    return call.is_training && !use_global_stats;
  }
};

/// Of BatchNorm_v1.
struct FirstSettings : Settings {
  FirstSettings() { returns_variance = true; }

  static void describe(Fields<FirstSettings>& f) {
    describe_common(f, "Also returns the mean and the variance.");
  }
};

/// With `fix_gamma`, it leaves gamma's gradient of zeros to the caller.
inline NormLayer layer_of(const Call& call, const Settings& p) {
  using Stored = NormRules::Stored;
  const Shape& shape = call.in[kData].shape;
  const int axis = shape.axis(p.axis);
  NormLayer layer =
      NormLayer::affine(call, shape, collapse_other_axes(shape, axis), axis, false,
                        {.eps = p.eps,
                         .stored = p.returns_variance ? Stored::variance : Stored::inverse_std,
                         .momentum = p.momentum,
                         .is_fixed = !p.uses_batch_statistics(call)});
  layer.moving_mean = call.in[kMovingMean];
  layer.moving_variance = call.in[kMovingVar];
  if (p.fix_gamma) layer.gamma = layer.gamma_gradient = {};
  return layer;
}

/// In the CUDA module, for both passes. Returns false for a call that cuDNN does not serve.
bool run_with_cudnn(Call& call, const Settings& p);

/// The declaration of BatchNorm_v1.
Op first_version();

}  // namespace opperf::batch_norm
