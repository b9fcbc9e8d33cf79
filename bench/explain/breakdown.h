// Adds up a side's samples by function, by stack and by thread.
#pragma once

#include <set>

#include "bench/explain/watch.h"

namespace opperf::bench {

/// Times are nanoseconds in one call, of all threads together.
struct Breakdown {
  std::map<std::string, double> functions;
  std::map<std::string, double> stacks;
  double waiting_ns = 0;  ///< spinning in the OpenMP library
  double working_ns = 0;
  double system_ns = 0;  ///< the part of that in the kernel and the C library
  int threads = 0;       ///< that did a real part of the work
  /// The function with the most time, but for the system's.
  std::optional<Frame> hottest;
};

Breakdown break_down(const std::vector<PerfSample>& samples);

/// As people read it: `softmax_rows<float>`, or `[libdnnl.so.2]` for want of a symbol.
std::string name_of(const Frame& frame);

inline constexpr const char* kWaiting = "(waiting for other threads)";

}  // namespace opperf::bench
