// Variants of an operator's inputs that tuned kernels tend to get wrong.
#pragma once

#include "tests/support/arrays.h"

namespace opperf::test {

/// `inputs`, with the first one changed to `scale * x + shift`.
inline std::vector<Array> rescaled(std::vector<Array> inputs, double scale, double shift = 0) {
  Values values = inputs[0].values();
  for (double& value : values) value = scale * value + shift;
  inputs[0] = Array::from_values(inputs[0].type(), values);
  return inputs;
}

/// `inputs`, with `special` at the start, in the middle and at the end of the first one.
inline std::vector<Array> sprinkled(std::vector<Array> inputs, double special) {
  Values values = inputs[0].values();
  values.front() = values[values.size() * 3 / 7] = values.back() = special;
  inputs[0] = Array::from_values(inputs[0].type(), values);
  return inputs;
}

}  // namespace opperf::test
