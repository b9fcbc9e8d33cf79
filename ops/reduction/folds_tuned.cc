#include <algorithm>
#include <atomic>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/reduction/folds.h"

namespace opperf {
namespace {

Total total_for(Fold fold) {
  if (selects(fold)) return fold == Fold::max ? Total::max : Total::min;
  if (multiplies(fold)) return skips_nan(fold) ? Total::nan_product : Total::product;
  return skips_nan(fold) ? Total::nan_sum : Total::sum;
}

/// Returns false if a sum is not finite: its float32 parts may have overflowed where it does not.
bool forward(Call& call, Fold fold, const Groups& groups) {
  if (groups.length() == 1 && !skips_nan(fold)) {
    call.impl = copy_tensor(call.in[0], call.out[0]);
    return true;
  }
  const Reduction job = make_reduction(call, groups, total_for(fold), call.in[0]);
  const double share = fold == Fold::mean ? 1 / static_cast<double>(groups.length()) : 1;
  auto* y = call.out[0].as<float>();
  std::atomic<bool> is_finite = true;
  reduce(call, groups, job, [&](int64_t begin, int64_t end) {
    int strays = 0;
    for (int64_t i = begin; i < end; ++i) {
      y[i] = static_cast<float>(job.first[i] * share);
      strays |= static_cast<int>(!std::isfinite(y[i]));
    }
    if (strays != 0) is_finite = false;
  });
  return is_finite || selects(fold) || multiplies(fold);
}

/// Whether dividing each product by a factor gives the product of the others: no factor was zero,
/// and nothing was lost to the range of the dtype.
bool are_divisible(const Call& call) {
  const auto smallest = static_cast<float>(float_limits(call.data_dtype).smallest_normal);
  const float* products = call.out[0].as<float>();
  int unusable = 0;
  for (int64_t i = 0, n = call.out[0].size(); i < n; ++i) {
    const float size = std::abs(products[i]);
    unusable |= static_cast<int>(size < smallest) | static_cast<int>(!std::isfinite(size));
  }
  return unusable == 0;
}

const float* mean_slopes(Call& call, const Groups& groups) {
  const float* g = call.out_grad[0].as<float>();
  auto* slopes = call.scratch<float>(groups.count());
  const auto length = static_cast<float>(groups.length());
  parallel_for(groups.count(), kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) slopes[i] = g[i] / length;
  });
  return slopes;
}

bool backward(Call& call, Fold fold, const Groups& groups) {
  using Formula = Spread::Formula;
  Spread job{.formula = Formula::fill,
             .out = call.in_grad[0],
             .x = call.in[0],
             .factors = {call.out_grad[0].as<float>(), call.out[0].as<float>()}};
  if (fold == Fold::mean && groups.length() > 1) job.factors[0] = mean_slopes(call, groups);
  if (fold == Fold::nansum) job.formula = Formula::unless_nan;
  if (selects(fold)) job.formula = Formula::where_equal;
  if (multiplies(fold)) {
    if (!are_divisible(call)) return false;
    job.formula = Formula::quotient;
  }
  spread(groups, job);
  call.impl = simd::active_name();
  return true;
}

}  // namespace

bool fold_tuned(Call& call, Fold fold) {
  const Shape& shape = call.in[0].shape;
  if (shape.size() == 0) return false;
  const Groups groups(shape, call.params<FoldParams>().kept(shape));
  return call.is_backward ? backward(call, fold, groups) : forward(call, fold, groups);
}

}  // namespace opperf
