#pragma once

#include <cstddef>
#include <vector>

namespace opperf::bench {

/// That many of the CPUs that the process was given, or all of them if it has fewer. They lie on
/// different cores as far as possible, and start at core number `offset`, which wraps around.
std::vector<int> choose_cpus(int count, size_t offset);

}  // namespace opperf::bench
