// Running sums of float32, which are carried in float64.
#pragma once

#include "ops/common/floats.h"
#include "runtime/call.h"

namespace opperf {

/// Along the middle axis of `outer` x `length` x `inner` elements.
struct Scan {
  Floats from;
  Floats to;
  int64_t outer;
  int64_t length;
  int64_t inner;
  bool reversed;  ///< each sum reaches to the end of the axis, and not to its start
};

/// Runs in parallel, and sets `call.impl`.
void scan(Call& call, const Scan& job);

}  // namespace opperf
