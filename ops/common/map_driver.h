// Runs elementwise jobs on the CPU. An expression supplies only loops over contiguous elements; the
// driver does the threading, broadcasting and dtype conversion, a cache-sized block at a time.
#pragma once

#include <span>

#include "ops/common/floats.h"
#include "ops/common/map.h"

namespace opperf {

/// `in` points to `kMaxOperands` arrays of the loop's type, of which it reads those that it uses.
using MapLoop = void (*)(const void* const* in, void* out, int64_t count);

/// The arrays of a SIMD loop. Those that it does not use are null.
struct MapArrays {
  std::array<Floats, kMaxOperands> in;
  std::array<Floats, 2> out;
  /// An operand whose bit is set here is one element for all positions.
  unsigned repeated = 0;

  std::optional<DType> dtype() const { return common_dtype({in[0], in[1], in[2], out[0], out[1]}); }
};
using FloatLoop = void (*)(const MapArrays& arrays, int64_t count);
/// Gives the active SIMD target's loop for arrays of that `dtype()`.
using FindFloatLoop = FloatLoop (*)(std::optional<DType> common);

/// The least count that a SIMD loop takes. It has no code for a remainder: its last step overlaps
/// the one before it.
inline constexpr int64_t kMapStep = 64;

struct MapLoops {
  FindFloatLoop floats;
  MapLoop float64;
  MapLoop int64;  ///< null unless the expression is exact on integers
  int effort;
};

struct CpuJob : MapJob<MapLoops> {
  /// The position at which the output's memory starts, where that holds only a stretch.
  int64_t origin = 0;
  /// If set, its loop gives the next job's output too, from the same operands. What the two
  /// formulas share is then computed once.
  FindFloatLoop with_next = nullptr;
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
