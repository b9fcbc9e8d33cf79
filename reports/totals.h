// The time of a model, from a suite whose cases say how often it calls them.
#pragma once

#include "reports/result.h"

namespace opperf::reports {

struct Total {
  std::string provider;
  std::optional<std::string> side;
  int threads = 0;
  std::string cache;
  int64_t calls = 0;
  int64_t calls_without_time = 0;  ///< which the sums lack
  double forward_ns = 0;
  double backward_ns = 0;
  /// To the baseline, over the passes that have a ratio, each weighted by its time there.
  std::optional<double> ratio;
  /// The same sum of the cases' bounds, which holds however their errors go together.
  std::optional<std::array<double, 2>> ci;
  std::vector<std::string> summary;  ///< as lines for people
};

/// Such as `3 ms forward and 7 ms backward`, without a pass that takes no time.
std::string passes_text(double forward_ns, double backward_ns);
/// Says so if disturbed passes make up a good part of the total.
std::optional<std::string> doubt_of(const Run& run, const Total& total);

/// One for each side, thread count and cache mode; none if no case has a count.
std::vector<Total> totals_of(const Run& run);
/// All of their summaries.
std::vector<std::string> totals_text(const Run& run);

}  // namespace opperf::reports
