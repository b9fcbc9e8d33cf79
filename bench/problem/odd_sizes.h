// The same kind of case at sizes that no kernel was fitted to.
#pragma once

#include "bench/problem/case.h"

namespace opperf::bench {

/// A smaller case whose sizes are odd, if there is a valid one.
std::optional<Case> with_odd_sizes(const Case& original);

/// A case whose sizes above 8 are odd ones within a quarter of the original's, as far as it stays
/// valid. They depend only on the seed, the operator and the size.
std::optional<Case> with_random_sizes(const Case& original, uint64_t seed);

}  // namespace opperf::bench
