// From what the user asked for to the cases to run.
#pragma once

#include <vector>

#include "bench/problem/case.h"
#include "bench/problem/selection.h"
#include "bench/problem/suite.h"

namespace opperf::bench {

struct CaseQuery {
  Selection selection;                   ///< whose names may be case ids too
  std::vector<std::string> assignments;  ///< of `--set`; they replace the suite's cases
  /// Empty means float32, or the dtype that an id or a listed case names.
  std::vector<DType> dtypes;
  /// Follows each case with one of odd sizes.
  bool odd_sizes = false;
  /// The names are those that a plug-in exports, and the suite need not have them all.
  bool is_exported = false;
};

/// Every case once, all valid. Anything wrong with the query is thrown here, before a case runs.
std::vector<Case> list_cases(const CaseQuery& query, const Suite& suite, const Notify& notify);

/// Without a choice, a case has both passes, unless its model never runs its backward one.
void choose_passes(std::vector<Case>& cases, std::optional<Passes> choice);

}  // namespace opperf::bench
