// A run's comparisons as rows of text, which the terminal table and Markdown both lay out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/grid.h"

namespace opperf::reports {

struct Entry {
  std::vector<std::string> cells;
  std::vector<std::string> notes;
  std::optional<std::string> command;  ///< to be shown exactly as it is
  std::optional<std::string> explain;  ///< likewise
};

struct Listing {
  std::string title;
  /// The last is the long one, so that the others line up whatever the width.
  std::vector<Column> columns;
  std::vector<Entry> entries;
  bool is_minor = false;  ///< it may be folded away
};

struct ComparisonView {
  std::vector<std::string> heading;  ///< the sides, and how they differ
  std::vector<Listing> listings;     ///< the worst first
  std::vector<std::string> legend;
};

/// For a run with a decision: a listing for each verdict.
ComparisonView view_comparisons(const Run& run);

/// Both are empty if there is none.
std::string marked_ratio_text(const Comparison& comparison);
std::string interval_text(const Comparison& comparison);

bool is_disturbed_ratio(const Comparison& comparison);
inline constexpr const char* kDisturbedRatioMark =
    "! marks a disturbed ratio: threads waited for a CPU";

/// At most about `most` bytes of the text, cut between characters and then ending in `...`.
std::string clipped(std::string text, size_t most);

}  // namespace opperf::reports
