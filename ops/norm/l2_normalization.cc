#include "ops/norm/l2_normalization.h"

#include "ops/common/widen.h"
#include "ops/norm/statistics.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

void infer(Inference& inference) {
  using enum L2Params::Mode;
  const L2Params::Mode mode = inference.params<L2Params>().mode;
  inference.require_rank(0, mode == instance ? 1 : 3);
  Shape kept = inference.shape(0);
  for (int axis = 1; axis < kept.rank(); ++axis) {
    // An empty axis is kept, so that empty data has no norms.
    if (mode == instance || (axis == 1) == (mode == channel)) kept[axis] = kept[axis] > 0 ? 1 : 0;
  }
  inference.output(inference.shape(0));
  inference.output(kept, statistics_dtype(inference.dtype()));
}

}  // namespace

OPPERF_OPERATORS(registry) {
  const Kernel kernel =
      mapping_kernel(on_layer<normalize_plain, l2_layer>, on_layer<normalize_tuned, l2_layer>);
  registry.add(
      Op("L2Normalization", "norm", "Divides by sqrt(sum of squares + eps).")
          .params<L2Params>()
          .input({.name = "data", .help = "A batch; with 3 axes or more unless by instance."})
          .outputs({{"output"}, {"norm", false, [](const Params&) { return false; }}})
          .shape_class("image")
          .infer(infer)
          .batched({0})
          .kernel(kernel)
          .on_gpu()
          .flops(flops_per_input(3))
          .accuracy(Accuracy::summed(4))
          .gradient({.kernel = kernel,
                     .reads = {.inputs = {0}, .outputs = {1}},
                     .flops = flops_per_input(5),
                     .accuracy = Accuracy::summed(16),
                     .terms = on_layer<normalize_terms, l2_layer>}));
}

}  // namespace opperf
