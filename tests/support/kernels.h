// Checks that suit any operator with a tuned kernel and a gradient.
#pragma once

#include "tests/support/arrays.h"

namespace opperf::test {

/// A call, by its leading shapes and parameters written as `kernel=(3,3) pad=(1,1)`.
struct Example {
  std::vector<Shape> shapes;
  std::string params;
};

ParamStrings params_of(std::string_view text);
/// The values -2 to 4 over and over, whose sums and products are exact.
Array ramp(const Shape& shape, DType dtype = DType::float32);
/// A copy with a NaN and both infinities in it.
Array with_special_values(const Array& source);

/// Tuned against plain: in float32, and with special values in the leading input,
/// unless that holds indices, has a shaping, or the results are judged.
testing::AssertionResult tuned_matches_plain(std::string_view op, const Example& example);
/// Whether each gradient is the same when it is the only one wanted.
testing::AssertionResult gradients_are_independent(std::string_view op, const Example& example,
                                                   DType dtype);
/// Whether both passes give the same results on several threads at once as on one.
testing::AssertionResult is_thread_safe(std::string_view op, const Example& example);

}  // namespace opperf::test
