// Settles disputed elements by what the reference itself does when its operands move a little.
// docs/checking.md explains why.
#pragma once

#include "bench/check/answers.h"

namespace opperf::bench {

/// The disputes about one result, of which each method removes those that it can explain.
struct Appeal {
  const Plan& plan;
  Answers& answers;
  Group group;
  size_t index;  ///< of the result in its group
  std::vector<Dispute>& disputes;

  /// Where the reference jumps under the least change, at a tie or a kink, either side of the jump
  /// is right, and so is what lies between.
  void excuse_ties() const;
  /// Where rounding the operands by `epsilon` moves the reference about as far as the kernel is
  /// off, the kernel is as good as that dtype allows. Returns the largest `error_eps` among those.
  double excuse_rounding(double epsilon) const;
};

}  // namespace opperf::bench
