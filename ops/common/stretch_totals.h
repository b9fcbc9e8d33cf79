// Reduces terms as they are computed, a stretch at a time, so that they are never all
// stored.
#pragma once

#include "ops/common/reduce.h"

namespace opperf {

/// The terms that a thread holds at a time. They stay in the second-level cache.
inline constexpr int64_t kStretch = 16384;

/// Whether that is cheaper than storing them, for a reduction of `shape` to `kept`.
bool suits_stretches(const Shape& shape, const Shape& kept, int parts);

/// The threads' terms and totals for one result. The total is not a pair, and has no centers.
class StretchTotals {
 public:
  StretchTotals(Call& call, Total total, const Shape& shape, const Shape& kept, int parts);

  float* terms(int part) const { return terms_ + part * kStretch; }
  void clear(int part) const;
  /// Takes in the part's terms, which are those at these positions.
  void add(int part, Range positions) const;
  /// Merges the parts into a float64 tensor.
  Tensor finish() const;

 private:
  Total total_;
  Shape kept_;
  Strides groups_;
  int parts_;
  int64_t pitch_;
  float* terms_;
  double* totals_;
};

}  // namespace opperf
