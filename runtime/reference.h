// The float64 reference that kernels are checked against.
#pragma once

#include <vector>

#include "runtime/execute.h"

namespace opperf {

/// Runs a planned call on the CPU by its plain kernel, with floating operands widened to float64.
/// Integer operands keep their dtype, since wrapping and truncation are part of their meaning.
/// Sparse operands are made dense, and so are all results.
class Reference {
 public:
  enum class Quantity : uint8_t {
    values,
    terms,  ///< the size of the terms behind each value, which bounds its rounding error
  };

  Reference(const Plan& plan, bool training, Quantity quantity = Quantity::values);

  /// Takes copies of the inputs, in any dtype, and returns every output.
  std::vector<Array> forward(std::span<const Array> inputs);
  /// The widened inputs as `forward` left them.
  const std::vector<Array>& inputs() const { return inputs_; }
  /// The input gradients for the last `forward`; null where there is none.
  std::vector<Array> backward(std::span<const Array> out_grads) const;

 private:
  PlanPtr plan_;
  /// The operator with its `terms` kernels in place of its own, if it has any and they are wanted.
  std::unique_ptr<OpDef> terms_op_;
  PlanPtr terms_plan_;
  bool on_absolute_values_ = false;
  std::optional<size_t> lazy_input_;
  RunMode mode_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
};

}  // namespace opperf
