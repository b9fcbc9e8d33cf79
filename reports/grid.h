// A run as rows of text, which the terminal table and Markdown both lay out.
#pragma once

#include <string>
#include <vector>

#include "reports/result.h"

namespace opperf::reports {

struct Column {
  std::string title;
  bool numeric = false;
  /// Where room is short, the columns with the highest such number go first. 0 always stays.
  int dispensable = 0;
};

struct Section {
  std::string category;
  std::vector<std::vector<std::string>> rows;
};

struct Grid {
  /// The column that holds a case's shapes and parameters.
  static constexpr size_t kCaseColumn = 1;

  std::vector<std::string> heading;  ///< where and how the run was made
  std::vector<Column> columns;
  std::vector<Section> sections;
  std::vector<std::string> remarks;
  std::string summary;
};

Grid make_grid(const Run& run);

/// The median, or what stands in its place.
std::string outcome_text(const PassResult& pass);

}  // namespace opperf::reports
