#include <algorithm>
#include <atomic>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/common/stretch_totals.h"
#include "ops/common/widen.h"
#include "ops/reduction/folds.h"
#include "ops/shape/view.h"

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
  const Reduction job = make_reduction(call, groups, total_for(fold), call.in[0].as<float>());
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
             .out = call.in_grad[0].as<float>(),
             .x = call.in[0].as<float>(),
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

/// The gradient of a sum or a mean only repeats values.
void repeat_gradient(Call& call, Fold fold, const Shape& kept) {
  const Tensor& to = call.in_grad[0];
  Tensor slopes = call.out_grad[0];
  if (fold == Fold::mean) {
    const Tensor exact = in_dtype(call, slopes, DType::float32);
    const auto length = static_cast<float>(to.size()) / static_cast<float>(exact.size());
    for (float& slope : std::span(exact.as<float>(), exact.size())) slope /= length;
    slopes = in_dtype(call, exact, to.dtype);
  }
  View view(slopes.part(0, kept));
  for (int axis = 0; axis < view.rank; ++axis) {
    if (kept[axis] != to.shape[axis]) view.axes[axis] = {to.shape[axis], 0};
  }
  copy_view(call, view, View(to));
}

}  // namespace

bool fold_halves(Call& call, Fold fold) {
  const Shape& shape = call.in[0].shape;
  if (shape.size() == 0) return false;
  const Shape kept = call.params<FoldParams>().kept(shape);
  if (call.is_backward) {
    if (fold != Fold::sum && fold != Fold::mean) return false;
    repeat_gradient(call, fold, kept);
    return true;
  }
  const Tensor totals = reduce_halves(call, total_for(fold), call.in[0], kept);
  if (!totals) return false;
  const std::span values(totals.as<double>(), totals.size());
  const bool adds = !selects(fold) && !multiplies(fold);
  if (adds && !std::ranges::all_of(values, [](double sum) { return std::isfinite(sum); }))
    return false;
  if (fold == Fold::mean) {
    const auto length = static_cast<double>(shape.size()) / static_cast<double>(totals.size());
    for (double& value : values) value /= length;
  }
  copy_tensor(totals, call.out[0]);
  return true;
}

bool fold_tuned(Call& call, Fold fold) {
  const Shape& shape = call.in[0].shape;
  if (shape.size() == 0) return false;
  const Groups groups(shape, call.params<FoldParams>().kept(shape));
  return call.is_backward ? backward(call, fold, groups) : forward(call, fold, groups);
}

}  // namespace opperf
