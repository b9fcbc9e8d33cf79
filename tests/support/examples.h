// Tables of calls, and the checks that each kind of table gets.
#pragma once

#include "tests/support/kernels.h"

namespace opperf::test {

struct OpExample {
  std::string op;
  Example example;
  /// What the result is for inputs that are ramps.
  Values expected;
};

struct OpError {
  std::string op;
  Example example;
  std::string message;
};

void expect_pinned_values(const std::vector<OpExample>& table);
void expect_gradients_match_differences(const std::vector<OpExample>& table);
/// Also that float32 is off the plain path, and that no gradient needs another to be wanted.
void expect_tuned_matches_plain(const std::vector<OpExample>& table);
void expect_errors(const std::vector<OpError>& table);

}  // namespace opperf::test
