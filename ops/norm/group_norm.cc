#include "ops/norm/group_norm.h"

#include "ops/common/plain_groups.h"
#include "ops/common/rebound.h"
#include "ops/common/widen.h"
#include "ops/norm/normalize.h"
#include "ops/norm/terms.h"
#include "runtime/registry.h"

namespace opperf::group_norm {
namespace {

void infer(Inference& inference, int64_t groups) {
  const Shape& data = inference.shape(kData);
  if (data.size(1, data.rank()) == 0) {
    fail("data has shape ", data, ", so it has no elements to normalise");
  }
  inference.expect(kGamma, {groups}, cat(groups, " groups"));
  inference.expect(kBeta, {groups}, cat(groups, " groups"));
  inference.output(data);
  inference.output({data[0], groups}, statistics_dtype(inference.dtype()));
  inference.output({data[0], groups}, statistics_dtype(inference.dtype()));
}

/// Adds up, over the batch, the sums that each image gives for each group.
template <class T>
void add_over_batch(const double* sums, int64_t batch, const Tensor& gradient) {
  for (int64_t group = 0, groups = gradient ? gradient.size() : 0; group < groups; ++group) {
    CompensatedSum total;
    for (int64_t image = 0; image < batch; ++image) total.add(sums[image * groups + group]);
    gradient.as<T>()[group] = static_cast<T>(total.value());
  }
}

void plain_forward(Call& call, double eps) {
  const Grouping grouping(call);
  const double* x = call.in[kData].as<double>();
  auto* y = call.out[kOutput].as<double>();
  for_each_group(grouping.shape, grouping.kept, [&](const PlainGroup& group) {
    const double mean = plain_mean(group, x);
    const double std = std::sqrt(plain_variance(group, x, mean) + eps);
    call.out[kMean].as<double>()[group.index()] = mean;
    call.out[kStd].as<double>()[group.index()] = std;
    const double gamma = call.in[kGamma].as<double>()[group.index() % grouping.groups];
    const double beta = call.in[kBeta].as<double>()[group.index() % grouping.groups];
    for (const int64_t i : group) y[i] = (x[i] - mean) / std * gamma + beta;
  });
}

void plain_backward(Call& call) {
  const Grouping grouping(call);
  const double* x = call.in[kData].as<double>();
  const double* g = call.out_grad[kOutput].as<double>();
  auto* dx = call.in_grad[kData].as<double>();
  auto* sums = call.scratch<double>(grouping.kept.size());
  auto* products = call.scratch<double>(grouping.kept.size());
  for_each_group(grouping.shape, grouping.kept, [&](const PlainGroup& group) {
    const int64_t at = group.index();
    const double std = call.out[kStd].as<double>()[at];
    const auto z = [&, mean = plain_mean(group, x)](int64_t i) { return (x[i] - mean) / std; };
    sums[at] = plain_sum(group, g);
    products[at] = sum_over(group, [&](int64_t i) { return g[i] * z(i); });
    if (dx == nullptr) return;
    const double scale = call.in[kGamma].as<double>()[at % grouping.groups] / std;
    const double share = 1 / static_cast<double>(group.size());
    for (const int64_t i : group) dx[i] = (g[i] - (sums[at] + z(i) * products[at]) * share) * scale;
  });
  add_over_batch<double>(products, grouping.shape[0], call.in_grad[kGamma]);
  add_over_batch<double>(sums, grouping.shape[0], call.in_grad[kBeta]);
}

bool tuned_forward(Call& call, double eps) {
  const Grouping grouping(call);
  const Groups groups(grouping.shape, grouping.kept);
  const Reduction sums =
      make_reduction(call, groups, Total::deviations, call.in[kData].as<float>());
  const NormalizeFactors factors(call, groups.count());
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const auto [mean, variance] = moments_of(sums, at, 1 / static_cast<double>(groups.length()));
      const double std = std::sqrt(variance + eps);
      call.out[kMean].as<float>()[at] = static_cast<float>(mean);
      call.out[kStd].as<float>()[at] = static_cast<float>(std);
      factors.set(at, mean, 1 / std, call.in[kGamma].as<float>()[at % grouping.groups],
                  call.in[kBeta].as<float>()[at % grouping.groups]);
    }
  };
  reduce_and_spread(call, groups, sums, finish, factors.job(sums.x, call.out[kOutput].as<float>()));
  return true;
}

bool tuned_backward(Call& call) {
  if (call.in[kData].size() == 0 || has_coarse_means(call.out[kMean], call.out[kStd])) return false;
  const Grouping grouping(call);
  const Groups groups(grouping.shape, grouping.kept);
  Reduction sums = make_reduction(call, groups, Total::weighted, call.in[kData].as<float>());
  sums.centers = call.out[kMean].as<float>();
  sums.weights = call.out_grad[kOutput].as<float>();
  const GradientFactors factors(call, groups);
  const auto finish = [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const double inverse_std = 1.0 / call.out[kStd].as<float>()[at];
      factors.set(at, sums, inverse_std, call.in[kGamma].as<float>()[at % grouping.groups]);
      sums.second[at] *= inverse_std;
    }
  };
  if (auto* dx = call.in_grad[kData].as<float>()) {
    reduce_and_spread(call, groups, sums, finish, factors.job(sums, dx));
  } else {
    reduce(call, groups, sums, finish);
  }
  add_over_batch<float>(sums.second, grouping.shape[0], call.in_grad[kGamma]);
  add_over_batch<float>(sums.first, grouping.shape[0], call.in_grad[kBeta]);
  return true;
}

void gradient_terms(Call& call) {
  const Grouping grouping(call);
  std::vector<Tensor> in(call.in.begin(), call.in.end());
  in[kData].shape = grouping.shape;
  const Rebound rebound(call);
  call.in = in;
  normalization_terms(call, 1, grouping.kept, false);
}

template <class P>
Op declaration(const char* name, const char* help) {
  const ParamTest shown = [](const Params& params) { return params.as<P>().output_mean_var; };
  Op op(name, "norm", help);
  op.params<P>()
      .input({.name = "data", .help = "A batch with channels and at least one more axis."})
      .input({.name = "gamma",
              .help = "The scale of each group.",
              .domain = Domain::uniform(0.5, 1.5)})
      .input({.name = "beta", .help = "The shift of each group."})
      .outputs({{"output"}, {"mean", false, shown}, {"std", false, shown}})
      .shape_class("image")
      .infer([](Inference& inference) {
        inference.require_rank(kData, 3);
        infer(inference, inference.params<P>().groups(inference.shape(kData)));
      })
      .batched({kData})
      .kernel(cpu_kernel({[](Call& call) { plain_forward(call, call.params<P>().eps); },
                          [](Call& call) { return tuned_forward(call, call.params<P>().eps); }}))
      .on_gpu()
      .flops(flops_per_input(7))
      .accuracy(Accuracy::summed(16))
      .gradient({.kernel = cpu_kernel({plain_backward, tuned_backward}),
                 .reads = {.inputs = {kData, kGamma}, .outputs = {kMean, kStd}},
                 .flops = flops_per_input(9),
                 .terms = gradient_terms});
  return op;
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      declaration<GroupNormParams>(
          "GroupNorm", "Normalises each group of an image's channels, then scales and shifts it.")
          .familiar("group_norm")
          .differs("The mean and std of 16-bit data are float32, which the gradient needs."));
  registry.add(declaration<InstanceNormParams>(
                   "InstanceNorm", "Normalises each channel of each image as a group of its own.")
                   .familiar("instance_norm"));
}

}  // namespace opperf::group_norm
