#pragma once

#include "runtime/call.h"

namespace opperf::layer_norm {

enum Input : uint8_t { kData, kGamma, kBeta };
enum Output : uint8_t { kOutput, kMean, kStd };

struct Settings {
  int64_t axis = -1;
  double eps = 1e-5;
  bool output_mean_var = false;

  static void describe(Fields<Settings>& f) {
    f.add("axis", &Settings::axis, "The axis to normalise along.");
    f.add("eps", &Settings::eps, "Is added to the variance.").at_least(0);
    f.add("output_mean_var", &Settings::output_mean_var,
          "Also returns the mean and sqrt(variance + eps).");
  }
};

inline int axis_of(const Call& call) {
  return call.in[kData].shape.axis(call.params<Settings>().axis);
}

bool tuned_forward(Call& call);
bool tuned_backward(Call& call);

// One trip through memory, for an axis whose elements are adjacent.
void forward_rows(Call& call);
void backward_rows(Call& call);

}  // namespace opperf::layer_norm
