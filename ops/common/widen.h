// Lets a kernel that is written for one dtype serve the others, by converting through scratch
// memory.
#pragma once

#include "runtime/call.h"

namespace opperf {

/// A kernel, forward or backward, in up to four versions.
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
  /// As `tuned`, but it sees float16 or bfloat16 operands as they are, and is tried first.
  bool (*halves)(Call&) = nullptr;
};

/// Picks among the versions. Integer inputs beside a floating leading input, such as lengths, keep
/// their dtype. A conversion shows in the implementation's name: `avx2 via float32`.
Kernel cpu_kernel(CpuKernels kernels);

/// Runs a tuned kernel on float32 copies of all floating operands but the inputs that are `direct`.
bool run_in_float32(Call& call, bool (*tuned)(Call&), std::initializer_list<size_t> direct = {});

/// The tensor, or a copy of it in scratch memory that has the dtype.
Tensor in_dtype(Call& call, const Tensor& tensor, DType dtype);

}  // namespace opperf
