#pragma once

#include "bench/operands/shared_memory.h"
#include "bench/problem/case.h"
#include "bench/worker/protocol.h"

namespace opperf::bench {

using worker::Group;
using worker::Slot;

struct LayoutOptions {
  int64_t start = 0;
  /// Floating results are float64, and all results are dense.
  bool wide_results = false;
  bool wide_operands = false;  ///< floating operands are float64
  bool is_timed = false;       ///< it has room for the further draws that timed calls need
};

/// Where the tensors of one planned call lie in shared memory: the operands, which only the harness
/// writes, and then records of results.
class Layout {
 public:
  Layout(const Case& source, const Plan& plan, const SharedMemory& memory,
         const LayoutOptions& options = {});

  const worker::CaseSpec& spec() const { return spec_; }
  worker::CaseSpec& spec() { return spec_; }
  const std::vector<Slot>& slots(Group group) const { return spec_[group]; }
  int64_t bytes(Group group) const;
  const std::optional<Sparsity>& sparsity(size_t input) const { return sparsities_.at(input); }
  int64_t operands_end() const { return operands_end_; }
  int64_t end() const;

  /// Marks them and their gradients as optional.
  void waive_hidden_outputs();
  /// Gives the inputs the case's strides.
  void follow_strides();
  bool has_backward() const { return !slots(Group::in_grads).empty(); }

  /// These are valid once the memory has been resized to hold `end()` bytes.
  const std::byte* memory() const { return memory_->at(0); }
  Tensor operand(const Slot& slot, int draw = 0) const;
  Tensor result(const Slot& slot, int record = 0) const;

 private:
  const SharedMemory* memory_;
  worker::CaseSpec spec_;
  std::vector<std::optional<Sparsity>> sparsities_;
  std::vector<Tuple> strides_;
  size_t visible_outputs_;
  int64_t operands_end_;
};

/// Sets the operator and the parameters of the spec to those of the case.
void name_call(const Case& source, worker::CaseSpec& spec);

/// Whether any input of the planned call has a gradient.
bool has_backward(const Plan& plan);
/// Whether a model would keep the input from step to step.
bool is_weight(const Plan& plan, size_t input);

}  // namespace opperf::bench
