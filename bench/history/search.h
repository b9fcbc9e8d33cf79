// Finds where in a line of commits a slowdown came. docs/causes.md has the rules.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace opperf::bench {

/// Commits are numbered from 0, which is the good one. Ratios are given as their logarithms.
class History {
 public:
  struct Step {
    double log_ratio = 0;
    bool is_regression = false;
  };

  virtual ~History() = default;

  /// The commit's time over the good one's, measured afresh. None if it gives no time.
  virtual std::optional<double> level_of(size_t commit) = 0;
  /// Gates one commit against an earlier one.
  virtual Step gate(size_t before, size_t after, double threshold) = 0;
};

struct Culprit {
  enum class Kind : uint8_t {
    found,        ///< it is `after`, or a commit since `before` that gives no time
    gradual,      ///< no commit adds as much as `least_rise`
    unconfirmed,  ///< the time rises from `before` to `after`, but a gate of the two disagrees
  };

  Kind kind = Kind::gradual;
  size_t before = 0;
  size_t after = 0;
  double rise = 0;
  double least_rise = 0;
};

/// The commit `last` is known to be slower by `slowdown`.
Culprit find_culprit(size_t last, double slowdown, double threshold, History& history);

}  // namespace opperf::bench
