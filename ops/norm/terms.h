#pragma once

#include "runtime/call.h"

namespace opperf {

/// `Gradient::terms` for an operator that normalises its first input, then scales and shifts it by
/// the next two, which lie along `axis`. Its second output is the means, and its third the standard
/// deviations or their inverses. `kept` is the data's shape with 1 for each axis that they cover.
void normalization_terms(Call& call, int axis, const Shape& kept, bool inverse_std);

}  // namespace opperf
