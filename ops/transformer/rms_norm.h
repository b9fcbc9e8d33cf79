#pragma once

#include <optional>

#include "ops/norm/normalize.h"

namespace opperf::rms_norm {

struct Settings {
  std::optional<Tuple> normalized_shape;
  std::optional<double> eps;
  bool no_weight = false;

  static void describe(Fields<Settings>& f) {
    f.add("normalized_shape", &Settings::normalized_shape,
          "The extents of the last axes, which are normalised together; None for the last one.")
        .at_least(0);
    f.add("eps", &Settings::eps,
          "Added to the mean square; None for the epsilon of float64 or else of float32.")
        .at_least(0);
    f.add("no_weight", &Settings::no_weight, "Leaves out the weight input.");
  }
};

/// A call of rms_norm or fused_add_rms_norm, as rows that are each normalised.
struct Rows {
  explicit Rows(const Call& call);

  NormLayer layer() const {
    return {.shape = {count, width},
            .kept = {count, 1},
            .rules = {.eps = eps, .is_centered = false},
            .data = values,
            .gradient = gradient,
            .gamma = weight,
            .gamma_gradient = weight_gradient,
            .axis = 1};
  }

  bool is_fused;
  int64_t width;
  int64_t count;
  double eps;
  Tensor values;           ///< the input, or the sum
  Tensor weight;           ///< null if there is none
  Tensor weight_gradient;  ///< null unless it is wanted
  Tensor gradient;         ///< of the values; the same
  Tensor twin;             ///< where both terms of a sum want that gradient: the second
};

bool tuned_forward(Call& call);
bool tuned_backward(Call& call);

}  // namespace opperf::rms_norm
