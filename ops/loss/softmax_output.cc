// SoftmaxOutput and SoftmaxActivation.
#include "ops/loss/softmax_output.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/activation/softmax.h"
#include "ops/activation/softmax_row.h"
#include "ops/common/operations.h"
#include "ops/common/parallel.h"
#include "ops/common/plain_groups.h"
#include "ops/common/rebound.h"
#include "ops/indexing/indices.h"
#include "ops/loss/declare.h"
#include "runtime/convert.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

using Classes = AroundAxis (*)(const Params&, const Shape&);

AroundAxis activation_classes(const Params& params, const Shape& shape) {
  return around_axis(shape, params.as<ActivationModeParams>().axis(shape));
}

constexpr Softmax kAlongClasses = {.axis = 1, .scale = 1, .is_log = false, .lengths = nullptr};

/// Runs a kernel of softmax on the data alone, seen with three axes.
Kernel along(Classes classes, Kernel kernel) {
  return [classes, kernel = std::move(kernel)](Call& call) {
    const AroundAxis view = classes(call.params(), call.in[0].shape);
    const Tensor data = {{{view.outer, view.extent, view.inner}, call.dtype()}, call.in[0].data};
    const Rebound rebound(call);
    call.in = std::span(&data, 1);
    kernel(call);
  };
}

Op softmax_like(const char* name, const char* category, const char* help, Classes classes) {
  const Kernel kernel =
      along(classes, mapping_kernel([](Call& call) { softmax_plain(call, kAlongClasses); },
                                    [](Call& call) { return softmax_tuned(call, kAlongClasses); }));
  const Kernel terms = along(classes, [](Call& call) { softmax_terms(call, kAlongClasses); });
  return Op(name, category, help)
      .input({.name = "data", .help = "The scores.", .holds_scores = true})
      .kernel(kernel)
      .terms(terms)
      .flops(flops_per_input(4 + kFunctionFlops))
      .gradient({.kernel = kernel,
                 .reads = {.outputs = {0}},
                 .flops = flops_per_input(4),
                 .terms = terms})
      .accuracy(Accuracy::summed(16), Accuracy::summed(32));
}

void infer_activation(Inference& x) {
  activation_classes(x.params(), x.shape(0));
  x.output(x.shape(0));
}

void infer_output(Inference& x) {
  x.require_rank(0, 1);
  const auto& p = x.params<SoftmaxOutputParams>();
  const Shape& shape = x.shape(0);
  const AroundAxis view = output_classes(x.params(), shape);
  const int64_t count = view.outer * view.inner;
  Shape usual = lines_along(shape, shape.rank() - 1);
  if (p.multi_output) usual = {view.outer, view.inner};
  if (usual.size() != count) usual = {count};
  if (!x.knows_shape(1)) x.expect_shape(1, usual);
  const Shape& label = x.shape(1);
  if (label == shape) {
    if (!is_floating(x.dtype(1))) fail("label is ", x.dtype(1), ", but probabilities are floating");
  } else if (label.size() != count || (label.rank() > 0 && label[0] != usual[0])) {
    const bool flattens = shape.rank() > 2 && !p.multi_output && !p.preserve_shape;
    fail("label has shape ", label, ", but data ", shape, " needs ", usual,
         " for class numbers, or its own shape for probabilities",
         flattens ? "; preserve_shape=true normalises along the last axis" : "");
  }
  x.output(shape);
}

struct Targets : SoftmaxTargets {
  const int64_t* labels = nullptr;  ///< null for probabilities

  explicit Targets(Call& call) : SoftmaxTargets(call) {
    if (is_soft) return;
    labels = read_indices(call, call.in[1], "the label of SoftmaxOutput", 0, OutOfRange::keep);
    if (!counts_valid) return;
    const int64_t count = call.in[1].size();
    scale = scale_for(count - std::count(labels, labels + count, invalid));
  }
};

/// Sets each gradient to `formula(probability, target, factor)`.
void output_gradient_plain(Call& call, double (*formula)(double, double, double)) {
  const Targets targets(call);
  const AroundAxis& view = targets.view;
  const bool weighted = call.params<SoftmaxOutputParams>().out_grad;
  parallel_for(call.out[0].size(), kGrain / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const double weight = weighted ? call.out_grad[0].as<double>()[i] : 1;
      double& result = call.in_grad[0].as<double>()[i];
      const double y = call.out[0].as<double>()[i];
      if (targets.labels == nullptr) {
        result = formula(y, call.in[1].as<double>()[i], targets.scale * weight);
        continue;
      }
      const int64_t row = i / view.inner;
      const int64_t label = targets.labels[row / view.extent * view.inner + i % view.inner];
      const double target = label == row % view.extent ? targets.on : targets.off;
      result = label == targets.ignored ? 0 : formula(y, target, targets.scale * weight);
    }
  });
}

/// Treats every class as a wrong one, and then corrects the labelled ones.
bool output_gradient_tuned(Call& call) {
  const Targets targets(call);
  const AroundAxis& view = targets.view;
  const float* y = call.out[0].as<float>();
  const float* g =
      call.params<SoftmaxOutputParams>().out_grad ? call.out_grad[0].as<float>() : nullptr;
  const float* soft = targets.labels == nullptr ? call.in[1].as<float>() : nullptr;
  auto* dx = call.in_grad[0].as<float>();
  const auto subtract = [=](int64_t begin, int64_t end, float target, float scale) {
    for (int64_t i = begin; i < end; ++i) {
      dx[i] = (y[i] - (soft != nullptr ? soft[i] : target)) * (g != nullptr ? scale * g[i] : scale);
    }
  };
  const auto scale = static_cast<float>(targets.scale);
  parallel_for(call.out[0].size(), kGrain, [&](int64_t begin, int64_t end) {
    subtract(begin, end, static_cast<float>(targets.off), scale);
  });
  const int64_t count = soft != nullptr ? 0 : call.in[1].size();
  const int64_t grain = targets.ignored ? grain_for(view.extent) : kGrain / 8;
  parallel_for(count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t l = begin; l < end; ++l) {
      const int64_t label = targets.labels[l];
      const int64_t first = l / view.inner * view.extent * view.inner + l % view.inner;
      if (label == targets.ignored) {
        for (int64_t c = 0; c < view.extent; ++c) dx[first + c * view.inner] = 0;
      } else if (label >= 0 && label < view.extent) {
        const int64_t i = first + label * view.inner;
        subtract(i, i + 1, static_cast<float>(targets.on), scale);
      }
    }
  });
  call.impl = "vectorised";
  return true;
}

Gradient output_gradient() {
  const auto plain = [](Call& call) {
    output_gradient_plain(call, [](double y, double target, double f) { return (y - target) * f; });
  };
  const auto terms = [](Call& call) {
    output_gradient_plain(call, [](double y, double target, double factor) {
      return (probability_terms(y) + std::abs(target)) * std::abs(factor);
    });
  };
  const auto reads = [](const Params& params) {
    return Reads{{1}, {0}, params.as<SoftmaxOutputParams>().out_grad};
  };
  return {.kernel = cpu_kernel({plain, output_gradient_tuned}),
          .reads_for = reads,
          .flops = flops_per_input(2),
          .accuracy = Accuracy::summed(16),
          .terms = terms};
}

Domain output_labels(const Plan& plan) {
  const int64_t classes = output_classes(plan.params, plan.in[0].shape).extent;
  if (plan.in[1].shape != plan.in[0].shape) return index_domain(classes, plan.in[1].dtype);
  return Domain::uniform(0, 2 / static_cast<double>(std::max<int64_t>(classes, 2)));
}

}  // namespace

AroundAxis output_classes(const Params& params, const Shape& shape) {
  const auto& p = params.as<SoftmaxOutputParams>();
  if (p.multi_output) return around_axis(shape, shape.axis(1));
  if (p.preserve_shape) return around_axis(shape, shape.rank() - 1);
  return {shape[0], shape.size(1, shape.rank()), 1};
}

SoftmaxTargets::SoftmaxTargets(const Call& call)
    : view(output_classes(call.params(), call.in[0].shape)),
      is_soft(call.in[1].shape == call.in[0].shape) {
  const auto& p = call.params<SoftmaxOutputParams>();
  scale = p.grad_scale;
  if (is_soft) return;
  invalid = convert_value<int64_t>(p.ignore_label);
  if (p.use_ignore) ignored = invalid;
  on = 1 - p.smooth_alpha;
  off = p.smooth_alpha / static_cast<double>(std::max<int64_t>(view.extent - 1, 1));
  counts_valid = p.normalization == Normalization::valid;
  if (!counts_valid)
    scale = scale_for(p.normalization == Normalization::batch ? call.in[1].size() : view.inner);
}

OPPERF_OPERATORS(registry) {
  registry.add(softmax_like("SoftmaxActivation", "deprecated",
                            "The softmax along the last axis or axis 1; softmax replaces it.",
                            activation_classes)
                   .differs("With mode=instance and more than two axes, the gradient follows the "
                            "last axis as the result does; MXNet's follows axis 1.")
                   .params<ActivationModeParams>()
                   .on_gpu()
                   .infer(infer_activation));
  registry.add(
      softmax_like("SoftmaxOutput", "loss", "A softmax, with the gradient of the cross-entropy.",
                   output_classes)
          .alias("Softmax")
          .differs("out_grad multiplies by the output's gradient; MXNet takes the output for it.")
          .differs("smooth_alpha also applies with multi_output.")
          .differs("Data that is flattened needs one class number for each sample; MXNet asks for "
                   "more and reads the first few.")
          .params<SoftmaxOutputParams>()
          .input(whole_number_input(
              "label", "Class numbers, or probabilities in the shape of the data.", output_labels))
          .infer(infer_output)
          .on_gpu()
          .gradient(output_gradient()));
}

}  // namespace opperf
