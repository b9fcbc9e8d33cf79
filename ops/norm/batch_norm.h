#pragma once

#include <optional>

#include "runtime/call.h"

namespace opperf::batch_norm {

enum Input : uint8_t { kData, kGamma, kBeta, kMovingMean, kMovingVar };
enum Output : uint8_t { kOutput, kMean, kInverseStd };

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

  static void describe(Fields<Settings>& f) {
    f.add("eps", &Settings::eps, "Is added to the variance.").at_least(0);
    f.add("momentum", &Settings::momentum, "The weight of the old moving statistics.");
    f.add("fix_gamma", &Settings::fix_gamma, "Takes gamma as 1, with a gradient of 0.")
        .timed({"false"});
    f.add("use_global_stats", &Settings::use_global_stats,
          "Uses the moving statistics in training too, and leaves them as they are.");
    f.add("output_mean_var", &Settings::output_mean_var,
          "Also returns the mean and 1 / sqrt(variance + eps).");
    f.add("axis", &Settings::axis, "The axis of the channels.");
    f.add("cudnn_off", &Settings::cudnn_off, "A hint that has no effect.");
    f.add("min_calib_range", &Settings::min_calib_range, "For quantisation; must be None.");
    f.add("max_calib_range", &Settings::max_calib_range, "For quantisation; must be None.");
  }

  double moved(double moving, double batch) const {
    return moving * momentum + batch * (1 - momentum);
  }
};

inline bool uses_batch_statistics(const Call& call) {
  return call.is_training && !call.params<Settings>().use_global_stats;
}

bool tuned_forward(Call& call);
bool tuned_backward(Call& call);

}  // namespace opperf::batch_norm
