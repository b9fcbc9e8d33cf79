#include "ops/norm/layer_norm.h"

#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf::layer_norm {
namespace {

void infer(Inference& inference) {
  const auto& p = inference.params<Settings>();
  const Shape& shape = inference.shape(kData);
  const int axis = shape.axis(p.axis);
  if (shape[axis] == 0) {
    fail("data has shape ", shape, ", so axis ", p.axis, " has no elements to normalise");
  }
  inference.expect(kGamma, {shape[axis]}, cat("axis=", p.axis));
  inference.expect(kBeta, {shape[axis]}, cat("axis=", p.axis));
  Shape statistics = shape;
  statistics[axis] = 1;
  inference.output(shape);
  inference.output(statistics);
  inference.output(statistics);
}

Positions batched(const Plan& plan) {
  const int axis = plan.in[kData].shape.axis(plan.params.as<Settings>().axis);
  return axis > 0 ? Positions{kData} : Positions{};
}

bool shows_statistics(const Params& params) { return params.as<Settings>().output_mean_var; }

Op declaration() {
  const Kernel kernel = mapping_kernel(on_layer<normalize_plain, layer_of>, tuned);
  Op op("LayerNorm", "norm", "Normalises along one axis, then scales and shifts each position.");
  op.familiar("layer_norm")
      .params<Settings>()
      .input({.name = "data", .help = "The values to normalise."})
      .input({.name = "gamma",
              .help = "The scale of each position on the axis.",
              .domain = Domain::uniform(0.5, 1.5)})
      .input({.name = "beta", .help = "The shift of each position on the axis."})
      .outputs({{"output"}, {"mean", false, shows_statistics}, {"std", false, shows_statistics}})
      .shape_class("sequence")
      .infer(infer)
      .batched_if(batched)
      .kernel(kernel)
      .on_gpu()
      .flops(flops_per_input(8))
      .accuracy(Accuracy::summed(16))
      .gradient({.kernel = kernel,
                 .reads = {.inputs = {kData, kGamma}, .outputs = {kMean, kStd}},
                 .flops = flops_per_input(13),
                 .accuracy = Accuracy::summed(),
                 .terms = on_layer<normalize_terms, layer_of>});
  return op;
}

}  // namespace

OPPERF_OPERATORS(registry) { registry.add(declaration()); }

}  // namespace opperf::layer_norm
