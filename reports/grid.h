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
  std::string category;  ///< empty in a grid that is not divided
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

/// A row for each result. If the run is lined up, a pass that no result has gets no columns, and
/// the marks on times are left for the lineup to explain.
Grid make_grid(const Run& run);

/// Of the columns with these titles, removes those whose cells are all equal.
void drop_columns_that_never_vary(const std::vector<std::string>& titles, Grid& grid);

/// The title of a column of `CaseResult::op`.
std::string name_title(const Run& run);

bool any_pass(const Run& run, bool (*holds)(const PassResult&));

/// The median, or what stands in its place.
std::string outcome_text(const PassResult& pass);
/// What the marks mean that `outcome_text` puts on this run's times.
std::vector<std::string> time_marks(const Run& run);

}  // namespace opperf::reports
