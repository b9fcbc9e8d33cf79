#include "ops/norm/group_norm.h"

#include "ops/common/widen.h"
#include "ops/norm/statistics.h"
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

template <class P>
Op declaration(const char* name, const char* help) {
  const ParamTest shown = [](const Params& params) { return params.as<P>().output_mean_var; };
  const Kernel kernel = mapping_kernel(on_layer<normalize_plain, layer_of<P>>,
                                       on_layer<normalize_tuned, layer_of<P>>);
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
      .kernel(kernel)
      .on_gpu()
      .flops(flops_per_input(7))
      .accuracy(Accuracy::summed(16))
      .gradient({.kernel = kernel,
                 .reads = {.inputs = {kData, kGamma}, .outputs = {kMean, kStd}},
                 .flops = flops_per_input(9),
                 .terms = on_layer<normalize_terms, layer_of<P>>});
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
