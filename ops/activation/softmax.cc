#include "ops/activation/softmax.h"

#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/operations.h"
#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

enum class Variant : uint8_t { softmax, log_softmax, softmin };

bool uses_length(const Params& params) { return params.as<SoftmaxParams>().use_length; }

int axis_of(const Plan& plan) {
  return plan.in[0].shape.axis(plan.params.as<SoftmaxParams>().axis);
}

void expect_lengths(Inference& inference, int axis) {
  if (inference.input_count() < 2) fail("use_length is not supported; only softmax has lengths");
  const Shape& shape = inference.shape(0);
  Shape lines;
  for (int i = 0; i < shape.rank(); ++i) {
    if (i != axis) lines.push_back(shape[i]);
  }
  inference.expect_shape(1, lines.rank() == 0 ? Shape{1} : lines, cat("axis=", axis));
  inference.suggest(1, DType::int32);
  if (!kIntegers.contains(inference.dtype(1))) {
    fail("length is ", inference.dtype(1), ", but must be one of ", kIntegers);
  }
}

void infer(Inference& inference) {
  const auto& p = inference.params<SoftmaxParams>();
  const int axis = inference.shape(0).axis(p.axis);
  require_temperature(p.temperature);
  const DType dtype = p.dtype.value_or(inference.dtype());
  if (!is_floating(dtype)) fail("dtype is ", dtype, ", but must be one of ", kFloats);
  if (p.use_length) expect_lengths(inference, axis);
  inference.output(inference.shape(0), dtype);
}

/// Each between 0 and `most`.
const int64_t* clipped_lengths(Call& call, int64_t most) {
  const Tensor lengths = call.scratch({call.in[1].shape, DType::int64});
  copy_tensor(call.in[1], lengths);
  for (int64_t& length : std::span(lengths.as<int64_t>(), lengths.size())) {
    length = std::clamp<int64_t>(length, 0, most);
  }
  return lengths.as<int64_t>();
}

Softmax softmax_of(Call& call, Variant variant) {
  const auto& p = call.params<SoftmaxParams>();
  const int axis = call.in[0].shape.axis(p.axis);
  return {axis, (variant == Variant::softmin ? -1 : 1) / p.temperature.value_or(1),
          variant == Variant::log_softmax,
          p.use_length ? clipped_lengths(call, call.in[0].shape[axis]) : nullptr};
}

template <Variant kVariant>
Op softmax_op(const char* name, const char* help) {
  const Kernel kernel =
      mapping_kernel([](Call& call) { softmax_plain(call, softmax_of(call, kVariant)); },
                     [](Call& call) { return softmax_tuned(call, softmax_of(call, kVariant)); });
  const Kernel terms = [](Call& call) { softmax_terms(call, softmax_of(call, kVariant)); };
  Op op = softmax_form(name, help, kVariant == Variant::log_softmax, kernel, terms);
  op.params<SoftmaxParams>()
      .input({.name = "data", .help = "The scores.", .holds_scores = true})
      .shape_class("reduction")
      .infer(infer)
      .batched_if([](const Plan& plan) {
        if (axis_of(plan) == 0) return Positions{};
        return uses_length(plan.params) ? Positions{0, 1} : Positions{0};
      });
  return op;
}

InputSpec length_input() {
  return {.name = "length",
          .help = "With use_length: how many elements of each line along the axis count.",
          .domain_for =
              [](const Plan& plan) {
                return Domain::indices(1, std::max<int64_t>(plan.in[0].shape[axis_of(plan)], 1));
              },
          .present = uses_length,
          .dtype = DType::int32,
          .differentiable = false};
}

}  // namespace

Op softmax_form(const char* name, const char* help, bool is_log, const Kernel& kernel,
                const Kernel& terms) {
  Op op(name, "activation", help);
  op.kernel(kernel)
      .on_gpu()
      .flops(flops_per_input(4 + kFunctionFlops))
      .accuracy(Accuracy::summed(16))
      .terms(terms)
      .gradient({.kernel = kernel,
                 .reads = {.inputs = {1}, .outputs = {0}},
                 .flops = flops_per_input(is_log ? 3 + kFunctionFlops : 4),
                 .accuracy = Accuracy::summed(32),
                 .terms = terms});
  return op;
}

void require_temperature(std::optional<double> temperature) {
  if (const double t = temperature.value_or(1); t == 0 || !std::isfinite(t)) {
    fail("temperature is ", t, ", but must be finite and not 0");
  }
}

OPPERF_OPERATORS(registry) {
  registry.add(softmax_op<Variant::softmax>("softmax", "exp(x), divided by its sum along an axis.")
                   .input(length_input()));
  registry.add(softmax_op<Variant::log_softmax>("log_softmax",
                                                "The logarithm of the softmax along an axis."));
  registry.add(softmax_op<Variant::softmin>("softmin", "The softmax of -x along an axis."));
}

}  // namespace opperf
