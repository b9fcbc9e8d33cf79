#include "ops/norm/layer_norm.h"

#include "ops/common/parallel.h"
#include "ops/common/plain_groups.h"
#include "ops/common/rebound.h"
#include "ops/common/widen.h"
#include "ops/norm/terms.h"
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

/// The elements along the axis that share one mean.
struct Line {
  int64_t index;
  int64_t first;
  int64_t step;
  int64_t length;

  int64_t at(int64_t k) const { return first + k * step; }
};

Line line_at(const Shape& shape, int axis, int64_t index) {
  const int64_t step = shape.size(axis + 1, shape.rank());
  return {index, index / step * shape[axis] * step + index % step, step, shape[axis]};
}

template <class Term>
double mean_along(const Line& line, const Term& term) {
  CompensatedSum sum;
  for (int64_t k = 0; k < line.length; ++k) sum.add(term(k));
  return sum.value() / static_cast<double>(line.length);
}

void for_each_line(const Call& call, const std::function<void(const Line&)>& body) {
  const Shape& shape = call.in[kData].shape;
  const int axis = axis_of(call);
  parallel_for(call.out[kMean].size(), grain_for(4 * shape[axis]), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(line_at(shape, axis, index));
  });
}

void find_statistics(const Call& call) {
  const double eps = call.params<Settings>().eps;
  const double* x = call.in[kData].as<double>();
  for_each_line(call, [&](const Line& line) {
    const double mean = mean_along(line, [&](int64_t k) { return x[line.at(k)]; });
    const auto deviation = [&](int64_t k) { return x[line.at(k)] - mean; };
    const double variance =
        mean_along(line, [&](int64_t k) { return deviation(k) * deviation(k); });
    call.out[kMean].as<double>()[line.index] = mean;
    call.out[kStd].as<double>()[line.index] = std::sqrt(variance + eps);
  });
}

double normalized(const Call& call, const Line& line, int64_t k) {
  return (call.in[kData].as<double>()[line.at(k)] - call.out[kMean].as<double>()[line.index]) /
         call.out[kStd].as<double>()[line.index];
}

void plain_forward(Call& call) {
  const double* gamma = call.in[kGamma].as<double>();
  const double* beta = call.in[kBeta].as<double>();
  auto* y = call.out[kOutput].as<double>();
  find_statistics(call);
  for_each_line(call, [&](const Line& line) {
    for (int64_t k = 0; k < line.length; ++k)
      y[line.at(k)] = normalized(call, line, k) * gamma[k] + beta[k];
  });
}

void plain_data_gradient(const Call& call) {
  const double* g = call.out_grad[kOutput].as<double>();
  const double* gamma = call.in[kGamma].as<double>();
  auto* dx = call.in_grad[kData].as<double>();
  for_each_line(call, [&](const Line& line) {
    const auto z = [&](int64_t k) { return normalized(call, line, k); };
    const auto dz = [&](int64_t k) { return g[line.at(k)] * gamma[k]; };
    const double mean_dz = mean_along(line, dz);
    const double mean_product = mean_along(line, [&](int64_t k) { return dz(k) * z(k); });
    const double std = call.out[kStd].as<double>()[line.index];
    for (int64_t k = 0; k < line.length; ++k) {
      dx[line.at(k)] = (dz(k) - mean_dz - z(k) * mean_product) / std;
    }
  });
}

void plain_vector_gradients(Call& call) {
  const double* g = call.out_grad[kOutput].as<double>();
  const int axis = axis_of(call);
  const int64_t length = call.in[kGamma].size();
  const int64_t lines = call.out[kMean].size();
  auto* dgamma = call.scratch<CompensatedSum>(length);
  auto* dbeta = call.scratch<CompensatedSum>(length);
  parallel_for(length, grain_for(lines), [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) dgamma[k] = dbeta[k] = {};
    for (int64_t index = 0; index < lines; ++index) {
      const Line line = line_at(call.in[kData].shape, axis, index);
      for (int64_t k = begin; k < end; ++k) {
        dgamma[k].add(g[line.at(k)] * normalized(call, line, k));
        dbeta[k].add(g[line.at(k)]);
      }
    }
  });
  for (int64_t k = 0; k < length; ++k) {
    if (call.in_grad[kGamma]) call.in_grad[kGamma].as<double>()[k] = dgamma[k].value();
    if (call.in_grad[kBeta]) call.in_grad[kBeta].as<double>()[k] = dbeta[k].value();
  }
}

void plain_backward(Call& call) {
  // The stored statistics may have been rounded.
  const std::array fresh = {call.out[kOutput], call.scratch(TensorType(call.out[kMean])),
                            call.scratch(TensorType(call.out[kStd]))};
  const Rebound rebound(call);
  call.out = fresh;
  find_statistics(call);
  if (call.in_grad[kData]) plain_data_gradient(call);
  if (call.in_grad[kGamma] || call.in_grad[kBeta]) plain_vector_gradients(call);
}

Positions batched(const Plan& plan) {
  const int axis = plan.in[kData].shape.axis(plan.params.as<Settings>().axis);
  return axis > 0 ? Positions{kData} : Positions{};
}

void gradient_terms(Call& call) {
  normalization_terms(call, axis_of(call), call.out[kMean].shape, false);
}

bool shows_statistics(const Params& params) { return params.as<Settings>().output_mean_var; }

Op declaration() {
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
      .kernel(cpu_kernel({plain_forward, tuned_forward}))
      .on_gpu()
      .flops(flops_per_input(8))
      .accuracy(Accuracy::summed(16))
      .gradient({.kernel = cpu_kernel({plain_backward, tuned_backward}),
                 .reads = {.inputs = {kData, kGamma}, .outputs = {kMean, kStd}},
                 .flops = flops_per_input(13),
                 .accuracy = Accuracy::summed(),
                 .terms = gradient_terms});
  return op;
}

}  // namespace

OPPERF_OPERATORS(registry) { registry.add(declaration()); }

}  // namespace opperf::layer_norm
