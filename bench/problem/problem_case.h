// Makes a case of what a problem file's survey says.
#pragma once

#include "bench/problem/json_reading.h"
#include "bench/problem/problem.h"

namespace opperf::bench {

/// `problem` has its path and its source. `stands_for` is the operator that the file names, if any.
Case problem_case(const Json& surveyed, const std::string& name, const std::string& stands_for,
                  Problem problem);

}  // namespace opperf::bench
