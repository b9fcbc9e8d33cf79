// The float64 reference that kernels are checked against.
#pragma once

#include <vector>

#include "runtime/execute.h"

namespace opperf {

/// Runs a planned call on the CPU by its plain kernel, with floating operands widened to float64.
/// Integer operands keep their dtype, since wrapping and truncation are part of their meaning.
class Reference {
 public:
  Reference(const Plan& plan, bool training);

  /// The widened plan.
  const Plan& plan() const { return *plan_; }

  /// Takes copies of the inputs, in any dtype, and returns every output.
  const std::vector<Array>& forward(std::span<const Array> inputs);
  /// The widened inputs as `forward` left them.
  const std::vector<Array>& inputs() const { return inputs_; }
  /// The input gradients for the last `forward`; null where there is none.
  std::vector<Array> backward(std::span<const Array> out_grads) const;

 private:
  PlanPtr plan_;
  RunMode mode_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
};

}  // namespace opperf
