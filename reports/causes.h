// What `explain` and `bisect` found. docs/causes.md describes the stored form.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opperf::reports {

/// Something that was measured on both sides, for one call.
struct Amount {
  std::string name;
  std::optional<double> baseline;
  std::optional<double> candidate;

  double change() const { return candidate.value_or(0) - baseline.value_or(0); }
};

struct Explanation {
  std::string id;
  std::string pass;
  std::vector<std::string> findings;  ///< the ratio, and then the likeliest cause first
  std::vector<std::string> notes;     ///< what could not be seen
  std::vector<Amount> counts;
  /// In nanoseconds of all threads together. The largest change comes first.
  std::vector<Amount> functions;
  std::vector<Amount> stacks;  ///< each is named by its functions, as `outer;inner`
};

/// A gate between two commits, or the reason why there was none.
struct BisectionStep {
  std::string commit;
  std::string subject;
  int64_t position = 0;  ///< counted from the good commit
  std::string against;
  std::optional<double> ratio;
  std::optional<std::array<double, 2>> ci;
  std::optional<std::string> skipped;
};

struct Bisection {
  std::string outcome;  ///< commit, range, gradual, unconfirmed or not_slower
  std::vector<std::string> suspects;
  std::vector<BisectionStep> steps;  ///< in the order in which they were taken
};

}  // namespace opperf::reports
