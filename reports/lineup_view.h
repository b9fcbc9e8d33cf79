// A lineup as rows of text, which the terminal table and Markdown both lay out.
#pragma once

#include "reports/comparison_view.h"
#include "reports/lineup.h"

namespace opperf::reports {

struct LineupView {
  /// One section, which ends in the geometric means. The remarks say how to read it.
  Grid grid;
  std::vector<Listing> means;          ///< of each lane by category, if there are several
  std::vector<std::string> summaries;  ///< what became of each lane's cases
};

LineupView view_lineup(const Run& run);

/// What each row of the lineup shows of its case's arguments. Where problems have long lists of
/// sizes, that is only those in which a problem's cases differ.
std::vector<std::string> brief_arguments(const Lineup& lineup);

}  // namespace opperf::reports
