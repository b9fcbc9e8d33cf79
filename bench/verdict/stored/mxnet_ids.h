// Gives the rows of MXNet's opperf the ids that our runs of the same cases have.
#pragma once

#include <cstddef>

#include "reports/result.h"

namespace opperf::bench {

/// A row that names no dtype is taken to be in the default one. Rows that the registry refuses, and
/// those that repeat a case under an alias, keep their ids and get no `dtype`. Returns their
/// number.
size_t map_mxnet_rows(reports::Run& run);

}  // namespace opperf::bench
