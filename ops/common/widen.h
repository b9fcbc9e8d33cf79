// Lets a kernel that is written for one dtype serve the others, by converting through scratch
// memory.
#pragma once

#include "runtime/call.h"
#include "runtime/operator.h"

namespace opperf {

/// The operands that a kernel reads and writes as `Floats`. A gradient goes with its operand.
struct AsStored {
  Positions inputs;
  Positions outputs;
};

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
  /// If given, `tuned` sees only the other operands as float32.
  std::optional<AsStored> as_stored;
};

/// Picks among the versions. Integer inputs beside a floating leading input, such as lengths, keep
/// their dtype. A conversion shows in the implementation's name: `avx2 via float32`.
Kernel cpu_kernel(CpuKernels kernels);

/// For the usual kernels whose tuned version takes `Floats`: the first input, or the first output
/// too.
Kernel reducing_kernel(void (*plain)(Call&), bool (*tuned)(Call&));
Kernel mapping_kernel(void (*plain)(Call&), bool (*tuned)(Call&));

/// Runs a tuned kernel on float32 copies of all floating operands but those that stay as stored.
bool run_in_float32(Call& call, bool (*tuned)(Call&), AsStored as_stored = {});

/// The tensor, or a copy of it in scratch memory that has the dtype.
Tensor in_dtype(Call& call, const Tensor& tensor, DType dtype);

}  // namespace opperf
