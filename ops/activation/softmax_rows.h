#pragma once

#include "ops/activation/softmax.h"

namespace opperf {

/// The tuned kernel for an axis whose elements are adjacent.
void softmax_rows(Call& call, const Softmax& softmax);

/// What its loops take at a time: the first `n` elements of rows that start `pitch` apart.
template <class T>
struct SoftmaxRowsOf {
  /// A multiple of every vector.
  static constexpr int64_t kMostRows = 32;
  /// Rows up to this length are transposed.
  static constexpr int64_t kShort = 32;

  const T* x;     ///< the input or, in the backward pass, the output
  const T* head;  ///< null in the forward pass
  float* out;
  int64_t rows;
  int64_t n;
  int64_t pitch;
  float scale;
};
using SoftmaxRows = SoftmaxRowsOf<float>;

}  // namespace opperf
