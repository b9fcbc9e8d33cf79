// From `--problem` to the cases to run.
#pragma once

#include "bench/problem/case_list.h"
#include "bench/problem/problem.h"

namespace opperf::bench {

struct ProblemFile {
  std::string path;
  bool is_named = false;  ///< and not merely found in a folder
};

/// Those that are named, and the Python and JSON files in the folders that are.
std::vector<ProblemFile> problem_files(const std::vector<std::string>& paths);

struct ProblemQuery {
  std::vector<ProblemFile> files;
  /// Its names and exclusions are globs for the problems' names, or the ids of cases.
  CaseQuery cases;
  std::string workloads;
  std::optional<Passes> passes;
  Device device;
  double most_bytes = 0;  ///< to shrink them to, unless it is 0
};

struct ProblemList {
  std::vector<Case> cases;
  std::vector<std::string> sides;  ///< the names of those that the files bring
  std::string content;             ///< a hash of the files
};

/// What is wrong inside a file becomes the status of its cases. A bad query is thrown.
ProblemList list_problems(const ProblemQuery& query, const std::shared_ptr<ProblemSource>& source,
                          const Notify& notify);

}  // namespace opperf::bench
