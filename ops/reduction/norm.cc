// The L1 and L2 norms over some axes.
#include "ops/common/plain_groups.h"
#include "ops/common/reduce.h"
#include "ops/common/simd.h"
#include "ops/common/widen.h"
#include "ops/reduction/params.h"
#include "ops/reduction/slopes.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

void infer_norm(Inference& inference) {
  const auto& p = inference.params<NormParams>();
  const DType dtype = p.out_dtype.value_or(inference.dtype());
  if (!kNumbers.contains(dtype)) fail("out_dtype is ", dtype, ", but must be one of ", kNumbers);
  inference.output(p.result(inference.shape(0)), dtype);
}

double plain_l2(const PlainGroup& group, const double* x) {
  double largest = 0;
  for (const int64_t i : group) largest = std::max(largest, std::abs(x[i]));
  // Scaling by a power of two is exact, and keeps the squares in range.
  const double unit = largest > 0x1p300 ? 0x1p600 : (largest < 0x1p-300 ? 0x1p-600 : 1);
  const double scale = 1 / unit;
  return unit *
         std::sqrt(sum_over(group, [&](int64_t i) { return (x[i] * scale) * (x[i] * scale); }));
}

void plain_norm(Call& call) {
  const auto& p = call.params<NormParams>();
  const double* x = call.in[0].as<double>();
  for_each_group(call.in[0].shape, p.kept(call.in[0].shape), [&](const PlainGroup& group) {
    call.out[0].as<double>()[group.index()] =
        p.ord == 2 ? plain_l2(group, x)
                   : sum_over(group, [&](int64_t i) { return std::abs(x[i]); });
  });
}

void plain_norm_gradient(Call& call) {
  const auto& p = call.params<NormParams>();
  const double* x = call.in[0].as<double>();
  auto* dx = call.in_grad[0].as<double>();
  for_each_group(call.in[0].shape, p.kept(call.in[0].shape), [&](const PlainGroup& group) {
    const double g = call.out_grad[0].as<double>()[group.index()];
    if (p.ord == 1) {
      for (const int64_t i : group) dx[i] = l1_slope(x[i], g);
    } else {
      const double norm = call.out[0].as<double>()[group.index()];
      for (const int64_t i : group) dx[i] = l2_slope(x[i], g, norm);
    }
  });
}

bool tuned_norm(Call& call) {
  const auto& p = call.params<NormParams>();
  const Shape& shape = call.in[0].shape;
  if (shape.size() == 0) return false;
  const Groups groups(shape, p.kept(shape));
  const bool root = p.ord == 2 && groups.length() > 1;
  const Reduction job =
      make_reduction(call, groups, root ? Total::squares : Total::abs_sum, call.in[0]);
  auto* y = call.out[0].as<float>();
  reduce(call, groups, job, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      y[i] = static_cast<float>(root ? std::sqrt(job.first[i]) : job.first[i]);
    }
  });
  return true;
}

/// The output gradient over the norm, or null if a tiny norm makes that overflow.
const float* l2_slopes(Call& call) {
  const float* g = call.out_grad[0].as<float>();
  const float* norms = call.out[0].as<float>();
  const int64_t count = call.out[0].size();
  auto* slopes = call.scratch<float>(count);
  for (int64_t i = 0; i < count; ++i) slopes[i] = g[i] / norms[i];
  int overflows = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float slope = slopes[i];
    slopes[i] = norms[i] == 0 ? 0 : slope;
    overflows |= static_cast<int>(std::abs(slopes[i]) > std::numeric_limits<float>::max());
  }
  return overflows == 0 ? slopes : nullptr;
}

bool tuned_norm_gradient(Call& call) {
  const auto& p = call.params<NormParams>();
  const Shape& shape = call.in[0].shape;
  const float* slopes = p.ord == 1 ? call.out_grad[0].as<float>() : l2_slopes(call);
  if (slopes == nullptr) return false;
  spread(Groups(shape, p.kept(shape)),
         {.formula = p.ord == 1 ? Spread::Formula::sign : Spread::Formula::scaled,
          .out = call.in_grad[0],
          .x = call.in[0],
          .factors = {slopes}});
  call.impl = simd::active_name();
  return true;
}

Reads reads_for(const Params& params) {
  return params.as<NormParams>().ord == 1 ? Reads{.inputs = {0}}
                                          : Reads{.inputs = {0}, .outputs = {0}};
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(reduction_op<NormParams>("norm", "The L1 or L2 norm of the values over some axes.")
                   .differs("The gradient of a norm of 0 is 0; MXNet gives NaN.")
                   .differs("A norm with an infinity is infinite; MXNet can give NaN.")
                   .infer(infer_norm)
                   .kernel(reducing_kernel(plain_norm, tuned_norm))
                   .flops(flops_per_input(2))
                   .accuracy(Accuracy::summed(16))
                   .gradient({.kernel = reducing_kernel(plain_norm_gradient, tuned_norm_gradient),
                              .reads_for = reads_for,
                              .flops = flops_per_input(1),
                              .accuracy = Accuracy::elementwise(8)}));
}

}  // namespace opperf
