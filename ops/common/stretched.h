// The gradient of an operand that broadcasts is a sum of terms, one for each element of the result.
#pragma once

#include "ops/common/map.h"

namespace opperf {

/// Whether a gradient is wanted, and is such a sum for a result of `shape`.
inline bool is_stretched(const Tensor& gradient, const Shape& shape) {
  return gradient && gradient.size() != shape.size();
}

/// Room for all the terms, which is the gradient itself unless it is stretched.
inline Tensor terms_for(Call& call, const Tensor& gradient, const Shape& shape) {
  if (!is_stretched(gradient, shape)) return {{shape, gradient.dtype}, gradient.data};
  return call.scratch({shape, accumulator_dtype(gradient.dtype)});
}

}  // namespace opperf
