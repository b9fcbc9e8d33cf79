// What stands behind the labels of a run's sides.
#pragma once

#include "reports/result.h"

namespace opperf::reports {

struct SideDetails {
  std::string label;
  std::vector<std::string> lines;  ///< its source, versions, compile time and differences
};

/// For the sides of which there is something to say; none for a lone side without a label.
/// Differences that name no side, as in older results, come last under `the sides`.
std::vector<SideDetails> side_details_of(const Run& run);

/// Of both passes; 0 if the side does not tell.
double compile_ns_of(const CaseResult& result);

}  // namespace opperf::reports
