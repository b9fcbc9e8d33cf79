// Runs elementwise jobs on the CPU. An expression supplies only loops over contiguous elements; the
// driver does the threading, broadcasting and dtype conversion, a cache-sized block at a time.
#pragma once

#include <span>

#include "ops/common/map.h"

namespace opperf {

/// `in` points to `kMaxOperands` arrays of the loop's type, of which it reads those that it uses.
using MapLoop = void (*)(const void* const* in, void* out, int64_t count);
/// The same with SIMD. An operand whose bit is set in `repeated` is one step of equal elements.
using FloatLoop = void (*)(const void* const* in, unsigned repeated, void* out, int64_t count);

/// A SIMD loop is only given multiples of this count, so it needs no code for a remainder.
inline constexpr int64_t kMapStep = 32;

struct MapLoops {
  // These give the loop of the active SIMD target. The second may give null.
  FloatLoop (*float32)();
  FloatLoop (*bfloat16)();
  MapLoop float64;
  MapLoop int64;  ///< null unless the expression is exact on integers
  int effort;
};

struct CpuJob : MapJob<MapLoops> {
  /// The position at which the output's memory starts, where that holds only a stretch.
  int64_t origin = 0;
};

/// The outputs must have one shape. Each block goes through all the jobs in order while it is in
/// the cache, so jobs that share operands, or read an earlier job's output, cost one pass over
/// memory.
void run_jobs(Call& call, std::span<const CpuJob> jobs);
/// The same for some positions of at most four jobs, on the calling thread.
void run_range(std::span<const CpuJob> jobs, int64_t begin, int64_t end);
/// Sets `call.impl` for jobs that compute in this dtype.
void name_impl(Call& call, DType compute);

}  // namespace opperf
