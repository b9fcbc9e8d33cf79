// KernelBench's fast_p: the share of problems that a side gets right, and more than p times as fast
// as the first side.
#pragma once

#include "reports/grid.h"

namespace opperf::reports {

struct Score {
  std::string provider;
  std::string cache;
  int threads = 0;
  int64_t cases = 0;  ///< of problems, whether or not this side ran them
  double fast_0 = 0;
  double fast_1 = 0;
  double fast_2 = 0;
};

/// One for each side after the first, cache mode and thread count; none for fewer than two
/// problems.
std::vector<Score> scores_of(const Run& run);

/// The scores as one section, with what they mean as a remark. It has no section if there are none.
Grid score_grid(const Run& run);

}  // namespace opperf::reports
