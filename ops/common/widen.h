// Lets a kernel that is written for one dtype serve the others, by converting through scratch
// memory.
#pragma once

#include "runtime/call.h"

namespace opperf {

/// A kernel, forward or backward, in up to three versions.
struct CpuKernels {
  /// Sees every floating operand as float64. It is the reference, and serves what the others do
  /// not.
  void (*plain)(Call&);
  /// Sees every floating operand as float32, and names itself in `impl`. It returns false, having
  /// written nothing, for a case that it does not cover.
  bool (*tuned)(Call&) = nullptr;
  /// Sees every operand as int64, for calls whose operands are all integers. Without it, such calls
  /// are computed in float64 and truncated.
  void (*integer)(Call&) = nullptr;
};

/// Picks among the versions. Integer inputs beside a floating leading input, such as lengths, keep
/// their dtype. A conversion shows in the implementation's name: `avx2 via float32`.
Kernel cpu_kernel(CpuKernels kernels);

}  // namespace opperf
