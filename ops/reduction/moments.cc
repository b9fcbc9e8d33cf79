// The mean and the variance over some axes.
#include "ops/common/parallel.h"
#include "ops/common/plain_groups.h"
#include "ops/common/rebound.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "ops/norm/statistics.h"
#include "ops/reduction/params.h"
#include "ops/reduction/slopes.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

Shape kept_of(const Call& call) { return call.params<MomentsParams>().kept(call.in[0].shape); }

void infer_moments(Inference& inference) {
  const Shape result = inference.params<MomentsParams>().result(inference.shape(0));
  inference.output(result);
  inference.output(result);
}

void plain_moments(Call& call) {
  const double* x = call.in[0].as<double>();
  for_each_group(call.in[0].shape, kept_of(call), [&](const PlainGroup& group) {
    const double mean = plain_mean(group, x);
    call.out[0].as<double>()[group.index()] = mean;
    call.out[1].as<double>()[group.index()] = plain_variance(group, x, mean);
  });
}

void plain_moments_gradient(Call& call) {
  const double* x = call.in[0].as<double>();
  auto* dx = call.in_grad[0].as<double>();
  for_each_group(call.in[0].shape, kept_of(call), [&](const PlainGroup& group) {
    const auto length = static_cast<double>(group.size());
    const double mean = plain_mean(group, x);
    const double from_mean = call.out_grad[0].as<double>()[group.index()] / length;
    const double from_variance = call.out_grad[1].as<double>()[group.index()] / length;
    for (const int64_t i : group) dx[i] = moments_slope(x[i], mean, from_mean, from_variance);
  });
}

bool tuned_moments(Call& call) {
  if (call.in[0].size() == 0) return false;
  const Groups groups(call.in[0].shape, kept_of(call));
  const Reduction job = make_reduction(call, groups, Total::deviations, call.in[0]);
  const double share = 1 / static_cast<double>(groups.length());
  auto* means = call.out[0].as<float>();
  auto* variances = call.out[1].as<float>();
  reduce(call, groups, job, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Moments moments = moments_of(job, i, share);
      means[i] = static_cast<float>(moments.mean);
      variances[i] = static_cast<float>(moments.variance);
    }
  });
  return true;
}

bool tuned_moments_gradient(Call& call) {
  if (call.in[0].size() == 0) return false;
  const Groups groups(call.in[0].shape, kept_of(call));
  // A mean in 16 bits is too coarse to subtract from values that may be close to it.
  std::array fresh = {call.out[0], call.out[1]};
  const Rebound rebound(call);
  call.out = fresh;
  if (is_half(call.data_dtype)) {
    for (Tensor& moment : fresh) moment = call.scratch(TensorType(moment));
    tuned_moments(call);
  }
  const float* variances = call.out[1].as<float>();
  if (groups.length() > 1 &&
      has_coarse_means(call.out[0], [=](int64_t i) { return 1 / std::sqrt(variances[i]); }))
    return false;
  const auto share = static_cast<float>(1 / static_cast<double>(groups.length()));
  const float* mean_grads = call.out_grad[0].as<float>();
  const float* variance_grads = call.out_grad[1].as<float>();
  auto* slopes = call.scratch<float>(groups.count());
  auto* offsets = call.scratch<float>(groups.count());
  parallel_for(groups.count(), kGrain, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      slopes[i] = 2 * share * variance_grads[i];
      offsets[i] = share * mean_grads[i];
    }
  });
  spread(groups, {.formula = Spread::Formula::centered,
                  .out = call.in_grad[0],
                  .x = call.in[0],
                  .factors = {slopes, offsets, call.out[0].as<float>()}});
  call.impl = simd::active_name();
  return true;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      reduction_op<MomentsParams>("moments", "The mean and the biased variance over some axes.")
          .outputs({{"mean"}, {"var"}})
          .differs("Without axes it reduces everything; in MXNet that is an error.")
          .infer(infer_moments)
          .kernel(reducing_kernel(plain_moments, tuned_moments))
          .flops(flops_per_input(4))
          .accuracy(Accuracy::summed(16))
          .gradient({.kernel = reducing_kernel(plain_moments_gradient, tuned_moments_gradient),
                     .reads = {.inputs = {0}, .outputs = {0, 1}},
                     .flops = flops_per_input(3),
                     .accuracy = Accuracy::summed(16)}));
}

}  // namespace opperf
