// Comparisons as GitHub-flavoured Markdown.
#pragma once

#include <string>

#include "reports/comparison_view.h"

namespace opperf::reports {

/// GitHub takes 65,536 characters in a comment. The rest is room for what a workflow adds.
inline constexpr size_t kMostCommentBytes = 64000;

/// A whole comment for a pull request, never longer than `kMostCommentBytes`.
std::string decision_markdown(const Run& run, const Decision& decision);

std::string view_markdown(const Run& run, const ComparisonView& view);

/// Under its title, and whole.
std::string listing_markdown(const Listing& listing);

}  // namespace opperf::reports
