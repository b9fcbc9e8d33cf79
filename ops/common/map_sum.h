#pragma once

#include "ops/common/map_driver.h"

namespace opperf {

/// Runs two jobs for each element of `shape`. An output that broadcasts to that shape gets the sums
/// of its job's results, as by `sum_to`.
void run_and_sum(Call& call, const Shape& shape, std::array<CpuJob, 2> jobs);

}  // namespace opperf
