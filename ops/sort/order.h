// Finds the first k elements of each line along an axis, for sort, argsort and topk. Equal
// elements keep their order in either direction, 0 equals -0, and NaN is above every number.
#pragma once

#include "ops/indexing/indices.h"

namespace opperf {

struct Ordering {
  AroundAxis lines;
  int64_t k;
  bool ascending;
  // The results, each null unless it is wanted.
  Tensor values;
  Tensor indices;
  Tensor mask;  ///< zeros in the shape of the data, in which the chosen elements become 1
};

/// Compares values.
void order_plain(Call& call, const Ordering& job);
/// Sorts 32-bit keys by their digits. Returns false for data or lines that they cannot stand for.
bool order_tuned(Call& call, const Ordering& job);

}  // namespace opperf
