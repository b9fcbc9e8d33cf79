#pragma once

#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include "bench/worker/statistics.h"

namespace opperf {

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return worker::quantile(values, 0.5);
}

/// 0 if `benchmark` meets its targets, 1 if it misses one, and 2 if it cannot run.
inline int exit_code_of(bool (*benchmark)()) {
  try {
    return benchmark() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

}  // namespace opperf
