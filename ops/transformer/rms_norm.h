#pragma once

#include <optional>

#include "runtime/call.h"

namespace opperf::rms_norm {

enum Input : uint8_t { kInput, kWeight };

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

/// The input as rows that are each normalised.
struct Rows {
  explicit Rows(const Call& call);

  int64_t width;
  int64_t count;
  double eps;
  Tensor weight;           ///< null if there is none
  Tensor weight_gradient;  ///< null unless it is wanted
};

bool tuned_forward(Call& call);
bool tuned_backward(Call& call);

}  // namespace opperf::rms_norm
