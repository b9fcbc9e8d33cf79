#pragma once

#include "bench/operands/shared_memory.h"
#include "bench/problem/case.h"
#include "bench/worker/protocol.h"

namespace opperf::bench {

using worker::Group;
using worker::Slot;

/// Where the tensors of one planned call lie in shared memory.
class Layout {
 public:
  /// Places them from `start` on. With `wide_results`, floating outputs and input gradients are
  /// float64, and all of those are dense.
  Layout(const Case& source, const Plan& plan, const SharedMemory& memory, int64_t start = 0,
         bool wide_results = false);

  const worker::CaseSpec& spec() const { return spec_; }
  const std::vector<Slot>& slots(Group group) const { return spec_[group]; }
  int64_t bytes(Group group) const;
  const std::optional<Sparsity>& sparsity(size_t input) const { return sparsities_.at(input); }
  int64_t end() const { return end_; }
  /// Valid once the memory has been resized to hold `end()` bytes.
  Tensor tensor(const Slot& slot) const;

 private:
  const SharedMemory* memory_;
  worker::CaseSpec spec_;
  std::vector<std::optional<Sparsity>> sparsities_;
  int64_t end_;
};

/// Whether any input of the planned call has a gradient.
bool has_backward(const Plan& plan);

}  // namespace opperf::bench
