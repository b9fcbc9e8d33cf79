// How two sides take turns on one pass; docs/gate.md explains the rules.
#pragma once

#include <array>

#include "bench/worker/protocol.h"

namespace opperf::bench {

/// The baseline's, then the candidate's.
template <class T>
using Both = std::array<T, 2>;

struct SideTurn {
  worker::Turn request;
  /// How many of the first samples do not count, since the caches were still filling.
  int64_t settling = 0;
};

struct Schedule {
  int turns;  ///< of each side
  Both<SideTurn> sides;
};

/// For calls that take about `call_ns`.
Schedule schedule_for(const Both<double>& call_ns, bool is_cold, bool is_on_gpu);

}  // namespace opperf::bench
