#pragma once

#include "bench/worker/protocol.h"

namespace opperf::worker {

/// Pushes all tensors out of the caches of the crew's CPUs.
void empty_caches(Crew crew);

/// The same for the levels that a CPU has to itself.
void empty_inner_caches(Crew crew);

}  // namespace opperf::worker
