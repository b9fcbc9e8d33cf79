// Compares a result with the reference; docs/checking.md gives the reasons for the tolerances.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/plan.h"

namespace opperf::bench {

/// Element i may differ from its reference r[i] by
///   relative * |r[i]| + absolute + of_typical * typical|r| + of_largest * max|r| + of_terms *
///   |t[i]|,
/// where t is the total size of the terms behind each result.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  double of_typical = 0;
  double of_largest = 0;
  double of_terms = 0;
  /// Near the end of the dtype's range, a step on the way may overflow although the result does
  /// not.
  bool allows_overflow = false;
};

Accuracy accuracy_of(const Plan& plan, Pass pass);
/// For a result of `dtype`.
Tolerance tolerance_for(const Plan& plan, Pass pass, DType dtype);

struct Comparison {
  std::string name;
  Tensor actual;
  /// Of the same shape, or only the rows in `rows` if there are any.
  Tensor expected;
  Tensor terms;  ///< like `expected`; may be null
  std::vector<int64_t> rows;
  Tolerance tolerance;
};

/// Describes the worst element if any is out of tolerance. NaN and infinities must match.
std::optional<std::string> find_mismatch(const Comparison& comparison);

std::optional<int64_t> find_nan(const Tensor& tensor);

/// Such as `output[3,17]`.
std::string element_name(const std::string& name, const Shape& shape, int64_t index);

}  // namespace opperf::bench
