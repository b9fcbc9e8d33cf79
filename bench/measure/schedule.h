// How two sides take turns on one pass; docs/gate.md explains the rules.
#pragma once

#include <array>

#include "bench/worker/protocol.h"

namespace opperf::bench {

/// The baseline's, then the candidate's.
template <class T>
using Both = std::array<T, 2>;

struct Schedule {
  int turns;  ///< of each side
  Both<worker::Turn> sides;
  int64_t first_settling;  ///< more samples that do not count, before each side's first turn
  unsigned offsets = 10;   ///< a random number below this is added to those
};

/// For calls that take about `call_ns`. A greater `effort` gives about so many times the samples,
/// and 0 the fewest that give a ratio.
Schedule schedule_for(const Both<double>& call_ns, bool is_cold, bool is_on_gpu, int effort = 1);

}  // namespace opperf::bench
