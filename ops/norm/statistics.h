// The precision of the statistics that a forward pass leaves for its gradient.
#pragma once

#include <cmath>

#include "runtime/tensor.h"

namespace opperf {

/// 16 bits are too coarse for them.
inline DType statistics_dtype(DType data) { return is_half(data) ? DType::float32 : data; }

/// Whether rounding a mean to float32 has moved it by a notable share of the standard deviation.
/// A gradient then needs the plain kernel, which finds the mean again.
template <class InverseStd>
bool has_coarse_means(const Tensor& means, const InverseStd& inverse_std) {
  constexpr float kMostDeviations = 1024;
  const auto* values = means.as<float>();
  int coarse = 0;
  for (int64_t i = 0, count = means.size(); i < count; ++i)
    coarse |= static_cast<int>(std::abs(values[i]) * inverse_std(i) > kMostDeviations);
  return coarse != 0;
}

}  // namespace opperf
