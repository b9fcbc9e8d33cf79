#include "ops/reduction/folds.h"

#include <cmath>

#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

constexpr double kNanShare = 0.03;

/// With n factors within w of 1, the log of the product is about -n w^2 / 6 +- w sqrt(n / 3).
Domain factors_near_one(const Plan& plan) {
  const TensorType& data = plan.in[0];
  // Integers become 1 or -1, since even factors would soon wrap the product around to 0.
  if (!is_floating(data.dtype)) return {Domain::Kind::nonzero, 1, 1.25};
  const auto length = static_cast<double>(plan.params.as<FoldParams>().length(data.shape));
  // Rounding to the dtype is unbiased over a whole number of its steps, and any bias would grow n
  // times. With less than one step, every factor rounds to 1.
  const double step = float_limits(data.dtype).epsilon;
  const double steps = std::floor(1 / std::sqrt(std::max(length, 4.0)) / step);
  const double width = std::max(steps, 0.125) * step;
  return Domain::uniform(1 - width, 1 + width);
}

Domain domain_of(Fold fold, const Plan& plan) {
  const Domain domain = multiplies(fold) ? factors_near_one(plan) : Domain::normal();
  return skips_nan(fold) && is_floating(plan.in[0].dtype) ? domain.with_nans(kNanShare) : domain;
}

void infer(Fold fold, Inference& inference) {
  const auto& p = inference.params<FoldParams>();
  const Shape& shape = inference.shape(0);
  if (selects(fold) && p.length(shape) == 0) {
    fail("data has shape ", shape, ", so the reduced axes have no element to choose");
  }
  inference.output(p.result(shape));
}

Op fold_op(Fold fold, const char* name, const char* help, const Kernel& kernel) {
  Gradient gradient{.kernel = kernel, .accuracy = Accuracy::exact()};
  Accuracy accuracy = selects(fold) ? Accuracy::exact() : Accuracy::linear(16);
  if (fold == Fold::nansum) gradient.reads = {.inputs = {0}};
  if (selects(fold)) {
    gradient.reads = {.inputs = {0}, .outputs = {0}};
    gradient.flops = flops_per_input(1);
  } else if (multiplies(fold)) {
    gradient.reads = {.inputs = {0}, .outputs = {0}};
    gradient.flops = flops_per_input(2);
    gradient.accuracy = accuracy = Accuracy::elementwise(8);
  } else if (fold == Fold::mean) {
    gradient.flops = flops_per_output(1);
    gradient.accuracy = Accuracy::elementwise(2);
  }
  Op op = reduction_op<FoldParams>(name, help);
  op.infer([fold](Inference& inference) { infer(fold, inference); })
      .kernel(kernel)
      .flops(flops_per_input(1))
      .accuracy(accuracy)
      .gradient(gradient);
  if (multiplies(fold) || skips_nan(fold)) {
    op.def().inputs[0].domain_for = [fold](const Plan& plan) { return domain_of(fold, plan); };
  }
  return op;
}

template <Fold kFold>
Op fold_op(const char* name, const char* help) {
  const Kernel floating = reducing_kernel([](Call& call) { fold_plain(call, kFold); },
                                          [](Call& call) { return fold_tuned(call, kFold); });
  return fold_op(kFold, name, help, [floating](Call& call) {
    is_floating(call.dtype()) ? floating(call) : fold_integers(call, kFold);
  });
}

}  // namespace

OPPERF_OPERATORS(registry) {
  constexpr const char* kZeroFactor =
      "The gradient of a zero factor is the product of the others; MXNet gives NaN.";
  registry.add(fold_op<Fold::sum>("sum", "The sum over some axes.").alias("sum_axis"));
  registry.add(fold_op<Fold::mean>("mean", "The mean over some axes.")
                   .differs("An int8 sum does not wrap before it is divided; MXNet's does."));
  registry.add(fold_op<Fold::nansum>("nansum", "The sum over some axes, taking NaN as 0.")
                   .differs("A sum with an infinity is infinite; MXNet gives NaN."));
  registry.add(fold_op<Fold::prod>("prod", "The product over some axes.").differs(kZeroFactor));
  registry.add(fold_op<Fold::nanprod>("nanprod", "The product over some axes, taking NaN as 1.")
                   .differs(kZeroFactor));
  registry.add(fold_op<Fold::max>("max", "The largest value over some axes.").alias("max_axis"));
  registry.add(fold_op<Fold::min>("min", "The smallest value over some axes.").alias("min_axis"));
}

}  // namespace opperf
