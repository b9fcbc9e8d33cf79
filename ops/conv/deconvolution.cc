#include "ops/conv/deconvolution.h"

#include <algorithm>
#include <utility>

#include "ops/common/spelled.h"
#include "ops/common/widen.h"
#include "ops/conv/params.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct DeconvolutionParams : FilterParams {
  Tuple adj;
  Tuple target_shape;

  DeconvolutionParams() : FilterParams{.workspace = 512, .no_bias = true} {}

  static void describe(Fields<DeconvolutionParams>& f) {
    using P = DeconvolutionParams;
    describe_kernel(f);
    add_window_sizes(f, "stride", &P::stride, 1,
                     "The step between the windows of adjacent inputs; 1 if empty.");
    add_window_sizes(f, "dilate", &P::dilate, 1, "The step between a filter's taps; 1 if empty.");
    add_window_sizes(f, "pad", &P::pad, 0,
                     "What is cut off both sides of the output; nothing if empty.");
    add_window_sizes(f, "adj", &P::adj, 0,
                     "What is added to the end of each axis; less than the stride.");
    add_window_sizes(
        f, "target_shape", &P::target_shape, 0,
        "The output's spatial size. Unless it is empty or zeros, it decides pad and adj.");
    describe_filters(f);
  }
};

/// Completes the axis, whose `out` is the size of the data, from the parameters' member `i`.
void fit_axis(WindowAxis& axis, const DeconvolutionParams& p, size_t i) {
  const auto member = [i](const Tuple& values, int64_t usual) {
    return values.empty() ? usual : values[i];
  };
  axis.kernel = p.kernel[i];
  axis.stride = member(p.stride, 1);
  axis.dilate = member(p.dilate, 1);
  axis.pad = member(p.pad, 0);
  if (axis.out > (int64_t{1} << 61) / axis.stride) {
    fail("stride ", spelled(p.stride), " makes the output too large");
  }
  const int64_t covered = (axis.out - 1) * axis.stride + axis.span();
  int64_t adj = member(p.adj, 0);
  if (std::ranges::any_of(p.target_shape, [](int64_t size) { return size != 0; })) {
    const int64_t surplus = covered - p.target_shape[i];
    if (surplus < 0 || surplus % 2 >= axis.stride || p.target_shape[i] == 0) {
      fail("target_shape ", spelled(p.target_shape), " cannot be met: an axis has ", covered,
           " elements before it is cut", axis.stride == 1 ? " evenly on both sides" : "");
    }
    adj = surplus % 2;
    axis.pad = (surplus + 1) / 2;
  }
  if (adj >= axis.stride) {
    fail("adj is ", spelled(p.adj), ", but must be less than the stride of ", axis.stride);
  }
  axis.in = covered + adj - 2 * axis.pad;
  if (axis.in < 1) {
    fail("pad ", spelled(p.pad), " leaves nothing of an axis of ", covered + adj, " elements");
  }
}

void infer_transposed(Inference& inference) {
  const Shape& data = inference.shape(0);
  const Convolution c = deconvolution_adjoint(inference.params(), data);
  const Window& window = c.window;
  if (c.filters % c.groups != 0 || window.channels % c.groups != 0) {
    fail("num_group=", c.groups, " must divide both num_filter=", window.channels, " and the ",
         c.filters, " channels of data ", data);
  }
  const std::string given = cat("num_filter=", window.channels, ", num_group=", c.groups);
  inference.expect(1, window.shape(c.filters, c.group_channels(), &WindowAxis::kernel), given);
  if (c.has_bias) inference.expect(2, {window.channels}, given);
  inference.output(window.shape(window.batch, window.channels, &WindowAxis::in));
}

void plain_transposed(Call& call) {
  deconvolve_plain(call, deconvolution_adjoint(call.params(), call.in[0].shape));
}

bool tuned_transposed(Call& call) {
  return deconvolve_tuned(call, deconvolution_adjoint(call.params(), call.in[0].shape));
}

bool transposed_on_halves(Call& call) {
  return suits_bfloat16(call, deconvolution_adjoint(call.params(), call.in[0].shape)) &&
         tuned_transposed(call);
}

/// That many passes over every input and tap, and an addition for each output if there is a bias.
FlopCount transposed_flops(double passes) {
  return [passes](const Plan& plan) {
    const Convolution c = deconvolution_adjoint(plan.params, plan.in[0].shape);
    const auto additions = static_cast<double>(c.has_bias ? plan.out[0].size() : 0);
    const auto inputs = static_cast<double>(plan.in[0].size());
    return 2 * passes * inputs * static_cast<double>(c.filter_size()) + additions;
  };
}

bool transposed_has_bias(const Params& params) { return !params.as<DeconvolutionParams>().no_bias; }

}  // namespace

Convolution deconvolution_adjoint(const Params& params, const Shape& data) {
  const auto& p = params.as<DeconvolutionParams>();
  Window window = Window::whole(data, p.layout);
  if (window.in_pixels() == 0) fail("data ", data, " has an empty spatial axis");
  const auto require_rank = [&](const char* name, const Tuple& values) {
    if (std::ssize(values) == window.rank || (values.empty() && &values != &p.kernel)) return;
    fail(name, " is ", spelled(values), ", but data ", data, " needs one value for each of its ",
         window.rank, " spatial axes");
  };
  require_rank("kernel", p.kernel);
  require_rank("stride", p.stride);
  require_rank("dilate", p.dilate);
  require_rank("pad", p.pad);
  require_rank("adj", p.adj);
  // Old graphs hold (0,0) whatever their rank.
  if (!p.target_shape.empty() && std::ranges::max(p.target_shape) > 0) {
    require_rank("target_shape", p.target_shape);
  }
  for (int i = 0; i < window.rank; ++i) {
    WindowAxis& axis = window.axes[3 - window.rank + i];
    axis.out = axis.in;
    fit_axis(axis, p, i);
  }
  const int64_t channels = std::exchange(window.channels, p.num_filter);
  return {window, channels, p.num_group, !p.no_bias, &p};
}

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("Deconvolution", "conv",
         "The adjoint of Convolution: each input adds its multiple of a filter to the output.")
          .familiar("conv_transpose1d")
          .familiar("conv_transpose2d")
          .familiar("conv_transpose3d")
          .params<DeconvolutionParams>()
          .input({.name = "data", .help = "A batch with channels and 1 to 3 spatial axes."})
          .input(
              {.name = "weight",
               .help = "For each input channel, a filter over the output channels of its group."})
          .input({.name = "bias",
                  .help = "One for each output channel.",
                  .present = transposed_has_bias})
          .infer(infer_transposed)
          .differs("With both stride and dilate, MXNet's kernel for float64 adds taps that the "
                   "filter lacks.")
          .kernel(cpu_kernel({.plain = plain_transposed,
                              .tuned = tuned_transposed,
                              .halves = transposed_on_halves}))
          .on_gpu()
          .gradient({.kernel = cpu_kernel({.plain = plain_transposed,
                                           .tuned = tuned_transposed,
                                           .halves = transposed_on_halves}),
                     .reads = {.inputs = {0, 1}},
                     .flops = transposed_flops(2)})
          .shape_class("convolution")
          .flops(transposed_flops(1))
          .accuracy(Accuracy::linear(), Accuracy::linear())
          .batched({0}));
}

}  // namespace opperf
