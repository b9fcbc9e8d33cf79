// Runs one kernel on this thread. Ordering it with other work is the caller's job.
#pragma once

#include <memory>
#include <span>

#include "runtime/plan.h"

namespace opperf {

using PlanPtr = std::shared_ptr<const Plan>;

struct RunMode {
  bool training = false;
  /// Set for a reference call, to the dtype that its operands were widened from.
  std::optional<DType> reference_for;
};

struct Launch {
  const Plan* plan = nullptr;
  Pass pass = Pass::forward;
  RunMode mode;
  Device device;
  RandomStream random;

  /// What must happen in the order of the program, and not when the work runs: takes a random
  /// stream, and throws `Unsupported` if the device has no kernel.
  void prepare();
  /// The operands are the inputs and the outputs and, backward, their gradients: first the
  /// outputs'.
  void run(std::span<const Tensor> operands) const;
};

}  // namespace opperf
