// What the kernels of cross_entropy and softmax_cross_entropy share between devices.
#pragma once

#include <optional>

#include "ops/activation/softmax_row.h"
#include "runtime/call.h"

namespace opperf {

struct CrossEntropy {
  enum class Reduction : uint8_t { none, mean, sum };
  Reduction reduction = Reduction::mean;
  std::optional<int64_t> ignore_index = -100;
  double label_smoothing = 0;

  static void describe(Fields<CrossEntropy>& f) {
    f.add("ignore_index", &CrossEntropy::ignore_index,
          "Rows with this target have no loss and no gradient, and do not count in the mean.");
    f.choice("reduction", &CrossEntropy::reduction, {"none", "mean", "sum"},
             "What becomes of the rows' losses.");
    f.add("label_smoothing", &CrossEntropy::label_smoothing,
          "The share of the target that is spread over all classes.")
        .at_least(0)
        .at_most(1);
  }

  /// What softmax_cross_entropy computes.
  static CrossEntropy summed() { return {Reduction::sum, std::nullopt}; }

  /// `mean_score` counts only with smoothing.
  OPPERF_HD double loss(const LogSum& norm, double score, double mean_score) const {
    const double own = -norm.log_probability(score);
    if (label_smoothing == 0) return own;
    return (1 - label_smoothing) * own - label_smoothing * norm.log_probability(mean_score);
  }
};

}  // namespace opperf
