#include "ops/common/unary.h"

namespace opperf {

Gradient elementwise_gradient(Kernel kernel, Reads reads) {
  return {.kernel = std::move(kernel),
          .reads = reads,
          .flops = flops_per_output(2),
          .accuracy = kSlopeAccuracy};
}

Reads slope_reads(unsigned slope_uses) {
  return {.inputs = (slope_uses & fn::kX) != 0 ? Positions{0} : Positions{},
          .outputs = (slope_uses & fn::kY) != 0 ? Positions{0} : Positions{}};
}

Op elementwise_op(const std::string& name, const char* category, const std::string& help) {
  Op op(name, category, help);
  op.input({.name = "data", .help = "The input."})
      .dtypes(kNumbers)
      .infer(infer_same)
      .in_place()
      .flops(flops_per_output(1))
      .accuracy(Accuracy::elementwise());
  return op;
}

}  // namespace opperf
