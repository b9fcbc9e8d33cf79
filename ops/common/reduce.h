// The skeleton of the tuned reductions: `Floats` as elements, any set of axes, float64 totals.
#pragma once

#include <cmath>
#include <functional>
#include <limits>

#include "ops/common/groups.h"
#include "ops/common/spread.h"
#include "runtime/call.h"

namespace opperf {

/// What is totalled, in the tensors x and w, a center c for each group, and the scale s.
enum class Total : uint8_t {
  // These stay in float32 for at most 16 additions in a row.
  sum,
  nan_sum,  ///< leaves out NaN
  abs_sum,
  exp_sum,  ///< of exp((x - c) * s), where that is at most 1
  max,      ///< NaN if any member is, as is `min`
  min,
  // These are computed in float64 throughout.
  product,
  nan_product,
  wide_sum,
  squares,
  /// The sums of x - c and of its square. The skeleton chooses c; see `moments_of`.
  deviations,
  weighted,  ///< the sums of w and of w * (x - c)
};

inline constexpr size_t kTotalCount = static_cast<size_t>(Total::weighted) + 1;

constexpr bool is_product(Total total) {
  return total == Total::product || total == Total::nan_product;
}
constexpr bool is_pair(Total total) {
  return total == Total::deviations || total == Total::weighted;
}

/// The total of no members.
constexpr double identity_of(Total total) {
  if (total == Total::max) return -std::numeric_limits<double>::infinity();
  if (total == Total::min) return std::numeric_limits<double>::infinity();
  return is_product(total) ? 1 : 0;
}

/// The total of two sets of members.
inline double merge_totals(Total total, double a, double b) {
  if (total == Total::max) return b > a || std::isnan(b) ? b : a;
  if (total == Total::min) return b < a || std::isnan(b) ? b : a;
  return is_product(total) ? a * b : a + b;
}

struct Reduction {
  Total total;
  Floats x;
  Floats weights;
  float* centers = nullptr;  ///< null stands for zeros
  float scale = 1;
  double* first = nullptr;   ///< the result for each group
  double* second = nullptr;  ///< the other one of a pair
};

/// A reduction of `x`, with scratch memory for its results.
Reduction make_reduction(Call& call, const Groups& groups, Total total, Floats x);

/// Called on any thread, once the groups in [begin, end) have their totals.
using FinishGroups = std::function<void(int64_t begin, int64_t end)>;

/// Runs in parallel, and sets `call.impl`.
void reduce(Call& call, const Groups& groups, const Reduction& job, const FinishGroups& finish);
/// As `reduce` and then `spread`, with factors that `finish` computes. Where it can, it does all
/// three for a few groups at a time, so that their members are read from memory only once.
void reduce_and_spread(Call& call, const Groups& groups, const Reduction& job,
                       const FinishGroups& finish, const Spread& then);

/// Merges adjacent elements of a tensor into the totals, on the calling thread. `groups` maps
/// positions to groups, and `job.x` holds only the elements at these positions.
void reduce_stretch(const Strides& groups, const Reduction& job, Range positions);

struct Moments {
  double mean;
  double variance;
};

/// A member as the center keeps the cancellation in the variance below a factor of the group's
/// length, however large the mean is.
inline float center_near(float member) { return std::isfinite(member) ? member : 0; }

/// From the totals of `Total::deviations`, where `share` is 1 over the length.
inline Moments moments_of(float center, double first, double second, double share) {
  const double shift = first * share;
  const double variance = second * share - shift * shift;
  return {center + shift, variance < 0 ? 0 : variance};
}

inline Moments moments_of(const Reduction& job, int64_t group, double share) {
  return moments_of(job.centers[group], job.first[group], job.second[group], share);
}

/// Two floats whose sum keeps the precision of a total, for subtracting it from close values.
struct SplitDouble {
  float high;
  float low;
};

inline SplitDouble split_double(double value) {
  const auto high = static_cast<float>(value);
  return {high, std::isfinite(high) ? static_cast<float>(value - high) : 0};
}

/// Merges one tile, at which the job's pointers start, into the totals.
using ReduceLoop = void (*)(const Reduction&, const Tile&);
/// For arrays of that `common_dtype`.
ReduceLoop reduce_loop(Total total, bool by_rows, std::optional<DType> common);

}  // namespace opperf
