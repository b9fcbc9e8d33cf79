#include "ops/norm/batch_norm.h"

#include "ops/common/groups.h"
#include "ops/common/plain_groups.h"
#include "ops/common/rebound.h"
#include "ops/common/widen.h"
#include "ops/norm/normalize.h"
#include "ops/norm/terms.h"
#include "runtime/registry.h"

namespace opperf::batch_norm {
namespace {

void infer(Inference& inference, const Settings& p) {
  if (p.min_calib_range || p.max_calib_range) {
    fail(p.min_calib_range ? "min_calib_range" : "max_calib_range",
         " is for quantised graphs, which are not supported; leave it as None");
  }
  const Shape& shape = inference.shape(kData);
  const Shape channels = {shape[shape.axis(p.axis)]};
  if (shape.size() == 0 && channels[0] > 0) {
    fail("data has shape ", shape, ", so its channels have no elements to normalise");
  }
  // Beside 16-bit data, MXNet's vectors are float32. They may have the data's dtype too.
  const DType wide = statistics_dtype(inference.dtype());
  for (const Input input : {kGamma, kBeta, kMovingMean, kMovingVar}) {
    inference.expect_shape(input, channels, cat("axis=", p.axis));
    inference.suggest(input, wide);
    if (inference.dtype(input) != inference.dtype()) inference.expect_dtype(input, wide);
  }
  inference.output(shape);
  inference.output(channels, wide);
  inference.output(channels, wide);
}

void for_each_channel(const Call& call, const Settings& p,
                      const std::function<void(const PlainGroup&)>& body) {
  const Shape& shape = call.in[kData].shape;
  const int axis = shape.axis(p.axis);
  for_each_group({shape.size(0, axis), shape[axis], shape.size(axis + 1, shape.rank())},
                 {1, shape[axis], 1}, body);
}

double gamma_of(const Call& call, const Settings& p, int64_t channel) {
  return p.fix_gamma ? 1 : call.in[kGamma].as<double>()[channel];
}

void plain_forward(Call& call, const Settings& p) {
  const double* x = call.in[kData].as<double>();
  auto* y = call.out[kOutput].as<double>();
  for_each_channel(call, p, [&](const PlainGroup& channel) {
    const int64_t c = channel.index();
    double& moving_mean = call.in[kMovingMean].as<double>()[c];
    double& moving_variance = call.in[kMovingVar].as<double>()[c];
    double mean = moving_mean;
    double variance = moving_variance;
    if (p.uses_batch_statistics(call)) {
      mean = plain_mean(channel, x);
      variance = plain_variance(channel, x, mean);
      moving_mean = p.moved(moving_mean, mean);
      moving_variance = p.moved(moving_variance, variance);
    }
    const double inverse_std = 1 / std::sqrt(variance + p.eps);
    call.out[kMean].as<double>()[c] = mean;
    call.out[kSpread].as<double>()[c] = p.returns_variance ? variance : inverse_std;
    const double gamma = gamma_of(call, p, c);
    const double beta = call.in[kBeta].as<double>()[c];
    for (const int64_t i : channel) y[i] = (x[i] - mean) * inverse_std * gamma + beta;
  });
}

void plain_backward(Call& call, const Settings& p) {
  const bool through_statistics = p.uses_batch_statistics(call);
  const double* x = call.in[kData].as<double>();
  const double* g = call.out_grad[kOutput].as<double>();
  for_each_channel(call, p, [&](const PlainGroup& channel) {
    const int64_t c = channel.index();
    const double mean =
        through_statistics ? plain_mean(channel, x) : call.out[kMean].as<double>()[c];
    const double inverse_std = p.inverse_std(call.out[kSpread].as<double>()[c]);
    const auto z = [&](int64_t i) { return (x[i] - mean) * inverse_std; };
    const double sum_g = plain_sum(channel, g);
    const double sum_gz = sum_over(channel, [&](int64_t i) { return g[i] * z(i); });
    if (call.in_grad[kGamma]) call.in_grad[kGamma].as<double>()[c] = p.fix_gamma ? 0 : sum_gz;
    if (call.in_grad[kBeta]) call.in_grad[kBeta].as<double>()[c] = sum_g;
    if (!call.in_grad[kData]) return;
    auto* dx = call.in_grad[kData].as<double>();
    const double scale = gamma_of(call, p, c) * inverse_std;
    const double mean_g = sum_g / static_cast<double>(channel.size());
    const double mean_gz = sum_gz / static_cast<double>(channel.size());
    for (const int64_t i : channel) {
      dx[i] = (through_statistics ? g[i] - mean_g - z(i) * mean_gz : g[i]) * scale;
    }
  });
}

template <class P>
Reads reads_for(const Params& params) {
  return {.inputs = params.as<P>().fix_gamma ? Positions{kData} : Positions{kData, kGamma},
          .outputs = {kMean, kSpread}};
}

/// A plan does not know the mode, so it is counted as training.
template <class P>
FlopCount flops(double with_batch_statistics, double with_global_statistics) {
  return [=](const Plan& plan) {
    const bool global = plan.params.as<P>().use_global_stats;
    return static_cast<double>(plan.in[kData].size()) *
           (global ? with_global_statistics : with_batch_statistics);
  };
}

void gradient_terms(Call& call, const Settings& p) {
  const Shape& shape = call.in[kData].shape;
  const int axis = shape.axis(p.axis);
  const std::array out = {call.out[kOutput], call.out[kMean],
                          call.scratch(TensorType(call.out[kSpread]))};
  for (int64_t c = 0; c < shape[axis]; ++c) {
    out[kSpread].as<double>()[c] = p.inverse_std(call.out[kSpread].as<double>()[c]);
  }
  const Rebound rebound(call);
  call.out = out;
  normalization_terms(call, axis, collapse_other_axes(shape, axis), true);
}

template <class P>
bool shows_statistics(const Params& params) {
  return params.as<P>().output_mean_var;
}

/// Hands a function the settings of its call or inference.
template <class P, auto kFunction, class Context = Call>
auto with(Context& context) {
  return kFunction(context, context.template params<P>());
}

template <class P>
Op declaration(const char* name, const char* category, const char* help) {
  const Domain near_one = Domain::uniform(0.5, 1.5);
  Op op(name, category, help);
  op.params<P>()
      .input({.name = "data", .help = "The batch."})
      .input({.name = "gamma", .help = "The scale of each channel.", .domain = near_one})
      .input({.name = "beta", .help = "The shift of each channel."})
      .input({.name = "moving_mean",
              .help = "The mean that inference uses and training updates.",
              .differentiable = false,
              .updated = true,
              .only_in_training = true})
      .input({.name = "moving_var",
              .help = "The biased variance that inference uses and training updates.",
              .domain = near_one,
              .differentiable = false,
              .updated = true,
              .only_in_training = true})
      .outputs(
          {{"output"}, {"mean", false, shows_statistics<P>}, {"var", false, shows_statistics<P>}})
      .shape_class("image")
      .infer(with<P, infer, Inference>)
      .kernel(cpu_kernel({with<P, plain_forward>, with<P, tuned_forward>}))
      .on_gpu()
      .flops(flops<P>(7, 3))
      .accuracy(Accuracy::summed(16))
      .gradient({.kernel = cpu_kernel({with<P, plain_backward>, with<P, tuned_backward>}),
                 .reads_for = reads_for<P>,
                 .flops = flops<P>(9, 5),
                 .accuracy = Accuracy::summed(),
                 .terms = with<P, gradient_terms>});
  return op;
}

}  // namespace

Op first_version() {
  return declaration<FirstSettings>("BatchNorm_v1", "deprecated",
                                    "BatchNorm along the second axis, which returns the variance.");
}

OPPERF_OPERATORS(registry) {
  registry.add(
      declaration<Settings>("BatchNorm", "norm",
                            "Normalises each channel over the batch, then scales and shifts it.")
          .familiar("batch_norm")
          .differs("The moving statistics are updated in the forward pass; MXNet does so in the "
                   "backward pass.")
          .differs(
              "With fix_gamma, the gamma input is left as it is; MXNet overwrites it with ones."));
}

}  // namespace opperf::batch_norm
