#include "ops/norm/batch_norm.h"

#include "ops/common/copy.h"
#include "ops/common/widen.h"
#include "ops/norm/statistics.h"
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

/// Runs one of the kernels of normalize.h.
template <class P, auto kKernel>
auto run(Call& call) {
  const Settings& p = call.params<P>();
  if (call.is_backward && p.fix_gamma && call.in_grad[kGamma]) zero_tensor(call.in_grad[kGamma]);
  return kKernel(call, layer_of(call, p));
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

template <class P>
bool shows_statistics(const Params& params) {
  return params.as<P>().output_mean_var;
}

template <class P>
Op declaration(const char* name, const char* category, const char* help) {
  const Domain near_one = Domain::uniform(0.5, 1.5);
  const Kernel kernel = mapping_kernel(run<P, normalize_plain>, run<P, normalize_tuned>);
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
      .infer([](Inference& inference) { infer(inference, inference.params<P>()); })
      .kernel(kernel)
      .on_gpu()
      .flops(flops<P>(7, 3))
      .accuracy(Accuracy::summed(16))
      .gradient({.kernel = kernel,
                 .reads_for = reads_for<P>,
                 .flops = flops<P>(9, 5),
                 .accuracy = Accuracy::summed(),
                 .terms = run<P, normalize_terms>});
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
