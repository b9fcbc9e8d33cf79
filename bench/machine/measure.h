// Finds the ceilings from the rates of probes.
#pragma once

#include <functional>
#include <vector>

#include "bench/machine/machine.h"
#include "bench/machine/probes.h"

namespace opperf::bench {

struct Measurement {
  reports::Ceilings ceilings;
  /// Other processes took the CPUs, so the rates may be too low.
  bool disturbed = false;
};

/// Measures in a child process. Unless `despite_disturbance`, it throws as soon as it finds the
/// machine busy. Throws `Error` or `Interrupted`.
Measurement measure_ceilings(Device device, int threads, bool despite_disturbance);

/// Gives the GB/s of a pattern over a working set of that many bytes.
using StreamRate = std::function<double(Pattern, int64_t bytes)>;
/// The levels that the rates bear out, for `threads` threads with `room` bytes of memory to use.
std::vector<reports::MemoryLevel> find_memory_levels(std::vector<Cache> caches, int threads,
                                                     int64_t room, const StreamRate& rate);

}  // namespace opperf::bench
