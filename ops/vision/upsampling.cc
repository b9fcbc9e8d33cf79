#include "ops/common/widen.h"
#include "ops/conv/deconvolution.h"
#include "ops/vision/resample.h"
#include "ops/vision/resize.h"
#include "runtime/registry.h"

namespace opperf::vision {
namespace {

struct UpSamplingParams {
  enum class Sampling : uint8_t { nearest, bilinear };
  enum class Joining : uint8_t { concat, sum };

  int64_t scale = 1;
  int64_t num_filter = 0;
  Sampling sample_type = Sampling::nearest;
  Joining multi_input_mode = Joining::concat;
  int64_t num_args = 1;
  int64_t workspace = 512;

  static void describe(Fields<UpSamplingParams>& f) {
    using P = UpSamplingParams;
    f.add("scale", &P::scale, "Multiplies the height and width of the first input.")
        .required()
        .at_least(1)
        .at_most(kMaxWindowParam / 2)
        .timed({"2"});
    f.add("num_filter", &P::num_filter, "For bilinear: the number of channels, or 0.").at_least(0);
    f.choice("sample_type", &P::sample_type, {"nearest", "bilinear"},
             "nearest repeats pixels; bilinear is a Deconvolution of each channel with its weight.")
        .required()
        .timed({"nearest", "bilinear"});
    f.choice("multi_input_mode", &P::multi_input_mode, {"concat", "sum"},
             "Whether several results are joined along the channels, or added.");
    f.add("num_args", &P::num_args, "The number of inputs for nearest.").at_least(1).at_most(65536);
    f.add("workspace", &P::workspace, "A tuning hint, with no effect.").at_least(0);
  }

  bool sums() const { return multi_input_mode == Joining::sum; }
};

bool is_nearest(const Params& params) { return !is_bilinear(params); }

Convolution adjoint_of(const Params& params, const Shape& data) {
  const int64_t scale = params.as<UpSamplingParams>().scale;
  const int64_t kernel = 2 * scale - scale % 2;
  const Window window =
      Window::sliding({data[0], data[1], data[2] * scale, data[3] * scale}, std::nullopt,
                      {kernel, kernel}, {scale, scale}, {}, {scale / 2, scale / 2});
  return {window, data[1], std::max<int64_t>(data[1], 1), false};
}

/// The channels of the result, whose other sizes are those of `result`.
int64_t nearest_channels(Inference& inference, const Shape& result) {
  const bool sums = inference.params<UpSamplingParams>().sums();
  int64_t channels = result[1];
  for (size_t i = 1; i < inference.input_count(); ++i) {
    inference.suggest(i, inference.shape(0));
    inference.expect_dtype(i, inference.dtype());
    const Shape& shape = inference.shape(i);
    require_images(inference.name(i), shape);
    if (shape[0] != result[0] || (sums && shape[1] != result[1]) || result[2] % shape[2] != 0 ||
        result[3] % shape[3] != 0) {
      fail(inference.name(i), " has shape ", shape, ", which does not scale up to ", result);
    }
    if (!sums) channels += shape[1];
  }
  return channels;
}

void infer_upsampling(Inference& inference) {
  const auto& p = inference.params<UpSamplingParams>();
  const Shape& data = inference.shape(0);
  require_images(inference.name(0), data);
  if (std::max(data[2], data[3]) > (int64_t{1} << 54) / p.scale) {
    fail("scale=", p.scale, " makes data ", data, " too large");
  }
  Shape result = {data[0], data[1], data[2] * p.scale, data[3] * p.scale};
  if (is_nearest(inference.params())) {
    result[1] = nearest_channels(inference, result);
  } else {
    // MXNet's symbols do not count the weight if they create it themselves.
    if (p.num_args > 2) fail("num_args is ", p.num_args, ", but bilinear takes data and weight");
    if (p.num_filter != 0 && p.num_filter != data[1]) {
      fail("num_filter is ", p.num_filter, ", but data ", data, " has ", data[1], " channels");
    }
    const Window window = adjoint_of(inference.params(), data).window;
    inference.expect(1, window.shape(data[1], 1, &WindowAxis::kernel), cat("scale=", p.scale));
  }
  inference.output(result);
}

Taps repetition(int64_t inputs, int64_t outputs) {
  Taps taps;
  for (int64_t i = 0; i < outputs; ++i) {
    taps.add(i / (outputs / inputs), 1);
    taps.end_output();
  }
  return taps;
}

/// Runs `kernel` for each input until it returns false.
template <class Resample>
bool repeat_pixels(const Call& call, const Resample& kernel) {
  const bool sums = call.params<UpSamplingParams>().sums();
  const Tensor& output = call.is_backward ? call.out_grad[0] : call.out[0];
  int64_t channel = 0;
  for (size_t i = 0; i < call.in.size(); ++i) {
    const Tensor& input = call.is_backward ? call.in_grad[i] : call.in[i];
    if (input && !kernel({repetition(input.shape[2], output.shape[2]),
                          repetition(input.shape[3], output.shape[3]), input, output, channel,
                          sums && i > 0})) {
      return false;
    }
    if (!sums) channel += input.shape[1];
  }
  return true;
}

void plain(Call& call) {
  if (is_bilinear(call.params())) {
    return deconvolve_plain(call, adjoint_of(call.params(), call.in[0].shape));
  }
  repeat_pixels(call, [&](const Resampling& job) {
    resample_plain(call, job);
    return true;
  });
}

bool tuned_upsampling(Call& call) {
  if (is_bilinear(call.params())) {
    return deconvolve_tuned(call, adjoint_of(call.params(), call.in[0].shape));
  }
  return repeat_pixels(call, [&](const Resampling& job) { return resample_tuned(call, job); });
}

double flops(const Plan& plan, bool backward) {
  const auto outputs = static_cast<double>(plan.out[0].size());
  if (is_bilinear(plan.params)) {
    const int64_t taps = adjoint_of(plan.params, plan.in[0].shape).window.taps();
    return (backward ? 4 : 2) * static_cast<double>(plan.in[0].size()) * static_cast<double>(taps);
  }
  const size_t terms = plan.params.as<UpSamplingParams>().sums() ? plan.in.size() : 1;
  return outputs * static_cast<double>(backward ? terms : terms - 1);
}

Reads backward_reads(const Params& params) {
  return is_bilinear(params) ? Reads{.inputs = {0, 1}} : Reads{};
}

}  // namespace

bool is_bilinear(const Params& params) {
  return params.as<UpSamplingParams>().sample_type == UpSamplingParams::Sampling::bilinear;
}

bool sums_inputs(const Params& params) { return params.as<UpSamplingParams>().sums(); }

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("UpSampling", "vision", "Enlarges images by a whole factor.")
          .params<UpSamplingParams>()
          .input({.name = "data", .help = "For bilinear: the images.", .present = is_bilinear})
          .input({.name = "weight",
                  .help = "For bilinear: a filter for each channel, 2 * scale - scale % 2 wide.",
                  .domain = Domain::uniform(0, 1),
                  .present = is_bilinear})
          .input({.name = "arg",
                  .help = "For nearest: images, which are all brought to the first one's new size.",
                  .present = is_nearest,
                  .variadic = true})
          .counted_by("num_args")
          .infer(infer_upsampling)
          .kernel(cpu_kernel({plain, tuned_upsampling}))
          .on_gpu()
          .flops([](const Plan& plan) { return flops(plan, false); })
          .gradient({.kernel = cpu_kernel({plain, tuned_upsampling}),
                     .reads_for = backward_reads,
                     .flops = [](const Plan& plan) { return flops(plan, true); }})
          .accuracy(Accuracy::linear(4), Accuracy::linear())
          .shape_class("image")
          .batched_if([](const Plan& plan) {
            return is_bilinear(plan.params) ? Positions{0} : Positions::all();
          }));
}

}  // namespace opperf::vision
