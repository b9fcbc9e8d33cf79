#include "ops/conv/convolution.h"

#include "ops/common/widen.h"
#include "ops/conv/params.h"
#include "runtime/registry.h"

namespace opperf {
namespace {

struct ConvolutionParams : FilterParams {
  static void describe(Fields<ConvolutionParams>& f) {
    using P = ConvolutionParams;
    describe_kernel(f);
    add_window_sizes(f, "stride", &P::stride, 1,
                     "The step between windows; 1 along each axis if empty.");
    add_window_sizes(f, "dilate", &P::dilate, 1,
                     "The step between a filter's taps; 1 along each axis if empty.");
    add_window_sizes(f, "pad", &P::pad, 0, "The zeros on both sides of each axis; none if empty.");
    describe_filters(f);
  }
};

void infer(Inference& inference) {
  const Shape& data = inference.shape(0);
  const Convolution c = convolution_of(inference.params(), data);
  const Window& window = c.window;
  if (window.channels % c.groups != 0) {
    fail("num_group=", c.groups, " does not divide the ", window.channels, " channels of data ",
         data);
  }
  if (c.filters % c.groups != 0) {
    fail("num_group=", c.groups, " does not divide num_filter=", c.filters);
  }
  std::string given = cat("num_filter=", c.filters);
  if (c.groups > 1) given += cat(", num_group=", c.groups);
  inference.expect(1, window.shape(c.filters, c.group_channels(), &WindowAxis::kernel), given);
  if (c.has_bias) inference.expect(2, {c.filters}, given);
  inference.output(window.shape(window.batch, c.filters, &WindowAxis::out));
}

void plain(Call& call) { convolve_plain(call, convolution_of(call.params(), call.in[0].shape)); }

bool tuned(Call& call) {
  if (call.in[0].size() == 0) return false;
  const Convolution convolution = convolution_of(call.params(), call.in[0].shape);
  return convolve_planes(call, convolution) || convolve_onednn(call, convolution);
}

bool on_halves(Call& call) {
  const Convolution convolution = convolution_of(call.params(), call.in[0].shape);
  return suits_bfloat16(call, convolution) && convolve_onednn(call, convolution);
}

/// That many convolutions, padding included, and an addition for each output if there is a bias.
FlopCount flops(double convolutions) {
  return [convolutions](const Plan& plan) {
    const Convolution c = convolution_of(plan.params, plan.in[0].shape);
    const double each =
        2 * convolutions * static_cast<double>(c.filter_size()) + (c.has_bias ? 1 : 0);
    return each * static_cast<double>(plan.out[0].size());
  };
}

bool has_bias(const Params& params) { return !params.as<ConvolutionParams>().no_bias; }

}  // namespace

Convolution convolution_of(const Params& params, const Shape& data) {
  const auto& p = params.as<ConvolutionParams>();
  return {Window::sliding(data, p.layout, p.kernel, p.stride, p.dilate, p.pad), p.num_filter,
          p.num_group, !p.no_bias, &p};
}

void convolve_then(Call& call, const Epilogue& epilogue) {
  const Convolution convolution = convolution_of(call.params(), call.in[0].shape);
  if (!convolve_planes(call, convolution)) {
    if (convolve_onednn(call, convolution, epilogue)) return;
    cpu_kernel({plain})(call);
  }
  epilogue(0, call.out[0].size());
}

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("Convolution", "conv", "Correlates data with a bank of filters, and adds the bias.")
          .familiar("conv1d")
          .familiar("conv2d")
          .familiar("conv3d")
          .familiar("conv")
          .differs("Channels-last layouts work, with the weight channels-last too; MXNet refuses "
                   "them on the CPU.")
          .params<ConvolutionParams>()
          .input({.name = "data", .help = "A batch with channels and 1 to 3 spatial axes."})
          .input({.name = "weight", .help = "The filters, each over the channels of its group."})
          .input({.name = "bias", .help = "One value for each filter.", .present = has_bias})
          .infer(infer)
          .kernel(cpu_kernel({.plain = plain, .tuned = tuned, .halves = on_halves}))
          .on_gpu()
          .gradient({.kernel = cpu_kernel({.plain = plain, .tuned = tuned, .halves = on_halves}),
                     .reads = {.inputs = {0, 1}},
                     .flops = flops(2)})
          .shape_class("convolution")
          .flops(flops(1))
          .accuracy(Accuracy::linear(), Accuracy::linear())
          .batched({0}));
}

}  // namespace opperf
