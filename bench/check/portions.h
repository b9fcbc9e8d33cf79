// Which rows of a batch the reference computes at a time.
#pragma once

#include "bench/check/compare.h"

namespace opperf::bench {

/// The first row, the last and some seeded ones. None if the rows cannot be checked apart, or are
/// too few.
std::vector<Rows> sample_rows(const Plan& plan, uint64_t seed);

/// All rows, in parts whose float64 copies take little memory. None if one part will do.
std::vector<Rows> split_rows(const Plan& plan);

}  // namespace opperf::bench
