#pragma once

#include <span>

#include "bench/worker/protocol.h"

namespace opperf::worker {

/// Pushes all tensors out of the caches of the crew's CPUs.
void empty_caches(Crew crew);

/// The same for the levels that a CPU has to itself.
void empty_inner_caches(Crew crew);
/// Takes the memory out of every cache.
void evict(std::span<const std::byte> memory);

}  // namespace opperf::worker
