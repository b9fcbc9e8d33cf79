// A stored result as one side of a comparison.
#pragma once

#include <string>
#include <vector>

#include "reports/result.h"

namespace opperf::bench {

struct StoredSide {
  std::string path;
  reports::Run run;

  /// In the order of the results.
  std::vector<std::string> providers() const;
  /// The provider as `--provider` takes it: a label comes with what it stands for.
  std::string typed(const std::string& provider) const;
  /// Those of the run, and over them those of its sides.
  reports::TextMap libraries() const;
  reports::TextMap variables() const;
  /// The CPU and any GPU, or nothing if the file does not say.
  std::string machine() const;
};

/// Leaves in each only the results that are to be compared, with MXNet's rows under our ids, and
/// returns what the user should know of that. Throws an `Error` if their times cannot be compared.
std::vector<std::string> prepare_sides(StoredSide& before, StoredSide& after);

/// A line for each, such as `onednn: 2.6.3 -> 3.13.4`, the likeliest explanations first.
std::vector<std::string> differences_between(const StoredSide& before, const StoredSide& after);

}  // namespace opperf::bench
