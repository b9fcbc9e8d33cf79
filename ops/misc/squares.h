#pragma once

#include "runtime/call.h"

namespace opperf {

/// For each input, the sum of the squares of `scale` times its elements. It sets `impl`.
/// With a scale of 0 a sum is 0 if the elements are all finite, and otherwise NaN.
std::vector<double> sums_of_squares(Call& call, double scale);

}  // namespace opperf
