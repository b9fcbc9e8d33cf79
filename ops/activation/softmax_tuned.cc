#include "ops/activation/softmax_rows.h"
#include "ops/common/reduce.h"

namespace opperf {
namespace {

using Formula = Spread::Formula;

void forward_groups(Call& call, const Softmax& softmax, const Groups& groups) {
  auto* tops = call.scratch<float>(groups.count());
  auto* factors = call.scratch<float>(groups.count());
  Reduction job =
      make_reduction(call, groups, softmax.scale > 0 ? Total::max : Total::min, call.in[0]);
  reduce(call, groups, job, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) tops[i] = static_cast<float>(job.first[i]);
  });
  job.total = Total::exp_sum;
  job.centers = tops;
  job.scale = static_cast<float>(softmax.scale);
  const auto finish = [&](int64_t begin, int64_t end) {
    if (softmax.is_log) {
      for (int64_t i = begin; i < end; ++i)
        factors[i] = -std::log(static_cast<float>(job.first[i]));
    } else {
      for (int64_t i = begin; i < end; ++i) factors[i] = 1 / static_cast<float>(job.first[i]);
    }
  };
  reduce_and_spread(call, groups, job, finish,
                    {.formula = softmax.is_log ? Formula::log_softmax : Formula::softmax,
                     .out = call.out[0],
                     .x = job.x,
                     .factors = {factors, tops},
                     .scale = job.scale});
}

void backward_groups(Call& call, const Softmax& softmax, const Groups& groups) {
  const Floats y = call.out[0];
  // log_softmax needs the sum of g in float64, since it is subtracted from a single g.
  Reduction job = make_reduction(call, groups, softmax.is_log ? Total::wide_sum : Total::weighted,
                                 call.out_grad[0]);
  if (!softmax.is_log) job.weights = y;
  auto* highs = call.scratch<float>(groups.count());
  auto* lows = call.scratch<float>(groups.count());
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const SplitDouble total =
          split_double(softmax.is_log ? job.first[i] : job.second[i] / job.first[i]);
      highs[i] = total.high;
      lows[i] = total.low;
    }
  };
  reduce_and_spread(
      call, groups, job, finish,
      {.formula = softmax.is_log ? Formula::log_softmax_gradient : Formula::softmax_gradient,
       .out = call.in_grad[0],
       .x = y,
       .y = job.x,
       .factors = {highs, lows},
       .scale = static_cast<float>(softmax.scale)});
}

}  // namespace

bool softmax_tuned(Call& call, const Softmax& softmax) {
  if (!std::isnormal(static_cast<float>(softmax.scale))) return false;
  const Shape& shape = call.in[0].shape;
  const Groups groups(shape, collapse_axis(shape, softmax.axis));
  if (softmax.lengths != nullptr && !groups.by_rows()) return false;
  if (softmax.lengths != nullptr || (groups.by_rows() && !groups.shares_members())) {
    softmax_rows(call, softmax);
  } else {
    (call.is_backward ? backward_groups : forward_groups)(call, softmax, groups);
  }
  return true;
}

}  // namespace opperf
