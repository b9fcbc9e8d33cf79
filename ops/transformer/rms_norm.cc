#include "ops/transformer/rms_norm.h"

#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/map.h"
#include "ops/common/widen.h"
#include "runtime/registry.h"

namespace opperf::rms_norm {
namespace {

Shape normalized_shape(const Settings& p, const Shape& input) {
  return p.normalized_shape ? Shape(*p.normalized_shape) : Shape{input.back()};
}

void infer(Inference& inference) {
  const auto& p = inference.params<Settings>();
  inference.require_rank(0, 1);
  const Shape& shape = inference.shape(0);
  const Shape last = normalized_shape(p, shape);
  if (last.rank() == 0 || last.rank() > shape.rank() ||
      !std::equal(last.begin(), last.end(), shape.end() - last.rank())) {
    fail("normalized_shape is ", last, ", but must be one or more last axes of input ", shape);
  }
  if (!p.no_weight) inference.expect(inference.input_count() - 1, last);
  inference.output(shape);
}

void infer_fused(Inference& inference) {
  infer(inference);
  inference.expect(1, inference.shape(0));
  inference.output(inference.shape(0));
}

void plain_forward(Call& call) {
  const Rows rows(call);
  for (int64_t i = 0; rows.is_fused && i < rows.values.size(); ++i)
    rows.values.as<double>()[i] = call.in[0].as<double>()[i] + call.in[1].as<double>()[i];
  normalize_plain(call, rows.layer());
}

/// With `kTerms`, it gives the sizes of the terms in place of the gradients.
template <bool kTerms>
void plain_backward(Call& call) {
  const Rows rows(call);
  (kTerms ? normalize_terms : normalize_plain)(call, rows.layer());
  if (!rows.is_fused || !rows.gradient) return;
  const double* through_sum = call.out_grad[1].as<double>();
  for (int64_t i = 0; i < rows.gradient.size(); ++i)
    rows.gradient.as<double>()[i] += kTerms ? std::abs(through_sum[i]) : through_sum[i];
  if (rows.twin) copy_tensor(rows.gradient, rows.twin);
}

Op declaration(const char* name, const char* help, bool is_fused) {
  const Positions terms = is_fused ? Positions{0, 1} : Positions{0};
  const AsStored whole = {terms, Positions::all()};
  Op op(name, "norm", help);
  op.input({.name = "input", .help = is_fused ? "The first term." : "The values to normalise."});
  if (is_fused) {
    op.input({.name = "residual", .help = "The second term, of the same shape."})
        .outputs({{"output"}, {"sum"}});
  }
  op.params<Settings>()
      .input({.name = "weight",
              .help = "The scale of each position on those axes.",
              .domain = Domain::uniform(0.5, 1.5),
              .present = [](const Params& params) { return !params.as<Settings>().no_weight; }})
      .shape_class("sequence")
      .infer(is_fused ? infer_fused : infer)
      .batched_if([terms](const Plan& plan) {
        const Shape& shape = plan.in[0].shape;
        const int axes = normalized_shape(plan.params.as<Settings>(), shape).rank();
        return axes < shape.rank() ? terms : Positions{};
      })
      .kernel(cpu_kernel({.plain = plain_forward, .tuned = tuned_forward, .as_stored = whole}))
      .on_gpu()
      .flops(flops_per_input(is_fused ? 5 : 4))
      .accuracy(Accuracy::summed(4))
      .gradient({.kernel = cpu_kernel(
                     {.plain = plain_backward<false>, .tuned = tuned_backward, .as_stored = whole}),
                 .reads = is_fused ? Reads{{2}, {1}} : Reads{.inputs = {0, 1}},
                 .flops = flops_per_input(is_fused ? 10 : 9),
                 .accuracy = Accuracy::summed(16),
                 .terms = plain_backward<true>});
  return op;
}

}  // namespace

Rows::Rows(const Call& call)
    : is_fused(call.out.size() == 2),
      width(normalized_shape(call.params<Settings>(), call.in[0].shape).size()),
      count(width == 0 ? 0 : call.in[0].size() / width),
      eps(call.params<Settings>().eps.value_or(
          float_limits(accumulator_dtype(call.data_dtype)).epsilon)),
      values(is_fused ? call.out[1] : call.in[0]) {
  const bool has_weight = !call.params<Settings>().no_weight;
  if (has_weight) weight = call.in.back();
  if (!call.is_backward) return;
  if (has_weight) weight_gradient = call.in_grad.back();
  gradient = call.in_grad[0];
  if (is_fused) (gradient ? twin : gradient) = call.in_grad[1];
}

OPPERF_OPERATORS(registry) {
  registry.add(declaration(
      "rms_norm",
      "Divides by the root of the mean square along the last axes, then scales each position.",
      false));
  registry.add(declaration("fused_add_rms_norm",
                           "The rms_norm of input + residual along the last axes, and that sum.",
                           true));
}

}  // namespace opperf::rms_norm
