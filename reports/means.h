// The geometric means of ratios.
#pragma once

#include "reports/comparison_view.h"

namespace opperf::reports {

class GeometricMean {
 public:
  /// A comparison without a ratio does not count.
  void add(const Comparison& comparison);
  int count() const { return count_; }
  /// A dash if there is no ratio.
  std::string text() const;

 private:
  double logs_ = 0;
  int count_ = 0;
};

/// By category and overall, for the passes that have a ratio. Nothing if there is no ratio.
std::optional<Listing> means_listing(std::string title,
                                     const std::vector<const Comparison*>& comparisons);

}  // namespace opperf::reports
