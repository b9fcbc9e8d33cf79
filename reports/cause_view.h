// Explanations and bisections as rows of text.
#pragma once

#include "reports/comparison_view.h"

namespace opperf::reports {

ComparisonView view_explanation(const Run& run, const Explanation& explanation);
Listing bisection_listing(const Bisection& bisection);

/// A commit's hash, as short as reports show it.
inline std::string short_commit(const std::string& id) { return id.substr(0, 12); }

}  // namespace opperf::reports
