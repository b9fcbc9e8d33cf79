#pragma once

#include "ops/norm/normalize.h"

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

inline NormLayer layer_of(const Call& call) {
  const auto& p = call.params<Settings>();
  const Shape& shape = call.in[kData].shape;
  return NormLayer::affine(call, shape, call.out[kMean].shape, shape.axis(p.axis), true,
                           {.eps = p.eps});
}

bool tuned(Call& call);

// One trip through memory, for an axis whose elements are adjacent.
void forward_rows(Call& call);
void backward_rows(Call& call);

}  // namespace opperf::layer_norm
