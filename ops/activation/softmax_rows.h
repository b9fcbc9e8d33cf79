#pragma once

#include "ops/activation/softmax.h"
#include "ops/common/floats.h"

namespace opperf {

/// The tuned kernel for an axis whose elements are adjacent.
void softmax_rows(Call& call, const Softmax& softmax);

/// What its loops take at a time: the first `n` elements of rows that start `pitch` apart.
struct SoftmaxRows {
  /// A multiple of every vector.
  static constexpr int64_t kMostRows = 32;
  /// Rows up to this length are transposed.
  static constexpr int64_t kShort = 32;

  Floats x;     ///< the input or, in the backward pass, the output
  Floats head;  ///< null in the forward pass
  Floats out;
  /// Holds the rows as floats. It is `out` if all are float32.
  float* room;
  int64_t rows;
  int64_t n;
  int64_t pitch;
  float scale;
};

}  // namespace opperf
