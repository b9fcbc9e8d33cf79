// Compares a result with the reference.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/check/tolerance.h"

namespace opperf::bench {

/// Consecutive rows: places along the first axis.
struct Rows {
  int64_t first;
  int64_t count;
};

struct CheckedTensor {
  std::string name;
  Tensor actual;
  /// Of the same shape, or only the rows in `rows` if there are any.
  Tensor expected;
  Tensor terms;  ///< like `expected`; may be null
  std::vector<Rows> rows;
  Tolerance tolerance;
};

/// An element that is out of tolerance.
struct Dispute {
  int64_t index;           ///< in `actual`
  int64_t expected_index;  ///< in `expected`
  double actual;
  double expected;
  double allowed;
  double error_eps;

  double error() const;
};

struct Outcome {
  int64_t mismatches = 0;
  /// The worst of them. With `most_disputes` or fewer, all of them.
  std::vector<Dispute> disputes;
  double error_eps = 0;  ///< the largest among the other elements
};

/// NaN and infinities must match.
Outcome compare(const CheckedTensor& comparison, int64_t most_disputes = 1);

/// Names the worst element, its error and its tolerance. There must be one.
std::string describe(const CheckedTensor& comparison, const Outcome& outcome);

/// Both in one.
std::optional<std::string> find_mismatch(const CheckedTensor& comparison);

std::optional<int64_t> find_nan(const Tensor& tensor, bool or_infinity = false);
/// The upper quartile of the sizes that are finite and not zero, from a sample of the elements.
double typical_size(const Tensor& tensor);

/// Such as `output[3,17]`.
std::string element_name(const std::string& name, const Shape& shape, int64_t index);

}  // namespace opperf::bench
