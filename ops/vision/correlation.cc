#include "ops/vision/correlation.h"

#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/widen.h"
#include "ops/vision/resample.h"
#include "runtime/registry.h"

namespace opperf::vision {
namespace {

void infer_correlation(Inference& inference) {
  const auto& p = inference.params<CorrelationParams>();
  const Shape& data = inference.shape(0);
  require_images("data1", data);
  inference.expect(1, data);
  if (data[1] == 0) fail("data1 has shape ", data, ", so there are no channels to average");
  if (p.kernel_size % 2 == 0) fail("kernel_size is ", p.kernel_size, ", but must be odd");
  Shape result = {data[0], p.steps() * p.steps()};
  const int64_t needed = 2 * p.max_displacement + p.kernel_size;
  for (const int axis : {2, 3}) {
    const int64_t padded = data[axis] + 2 * p.pad_size;
    if (padded < needed) {
      fail("kernel_size and max_displacement need ", needed, " elements of an axis where data1 ",
           data, " has ", padded, ", padding included");
    }
    result.push_back((padded - needed) / p.stride1 + 1);
  }
  inference.output(result);
}

/// Calls `visit(output, first, second)` for each term that one channel gives to one displacement.
/// The last two are positions in the inputs, or -1 in the padding.
template <class Visit>
void for_each_term(const Call& call, int64_t image, int64_t channel, int64_t displacement,
                   const Visit& visit) {
  const auto& p = call.params<CorrelationParams>();
  const Shape& data = call.in[0].shape;
  const Shape& out = call.out[0].shape;
  const int64_t dy = p.displacement(displacement / p.steps());
  const int64_t dx = p.displacement(displacement % p.steps());
  const auto at = [plane = (image * data[1] + channel) * data.size(2, 4), height = data[2],
                   width = data[3]](int64_t y, int64_t x) {
    return y >= 0 && y < height && x >= 0 && x < width ? plane + y * width + x : -1;
  };
  const int64_t corner = p.max_displacement - p.pad_size;
  for (int64_t tap = 0; tap < p.kernel_size * p.kernel_size; ++tap) {
    int64_t output = (image * out[1] + displacement) * out.size(2, 4);
    for (int64_t i = 0; i < out[2]; ++i) {
      const int64_t y = corner + i * p.stride1 + tap / p.kernel_size;
      int64_t x = corner + tap % p.kernel_size;
      for (int64_t j = 0; j < out[3]; ++j, x += p.stride1) {
        visit(output++, at(y, x), at(y + dy, x + dx));
      }
    }
  }
}

double value_at(const Tensor& data, int64_t i) { return i < 0 ? 0 : data.as<double>()[i]; }

void plain_forward(Call& call) {
  const auto& p = call.params<CorrelationParams>();
  const Shape& data = call.in[0].shape;
  const Shape& out = call.out[0].shape;
  const int64_t pixels = out.size(2, 4);
  auto* y = call.out[0].as<double>();
  parallel_for(out.size(0, 2), grain_for(data[1] * pixels), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      const std::span sums(y + plane * pixels, pixels);
      std::ranges::fill(sums, 0.0);
      for (int64_t c = 0; c < data[1]; ++c) {
        for_each_term(call, plane / out[1], c, plane % out[1],
                      [&](int64_t o, int64_t i, int64_t j) {
                        const double a = value_at(call.in[0], i);
                        const double b = value_at(call.in[1], j);
                        y[o] += p.is_multiply ? a * b : std::abs(a - b);
                      });
      }
      for (double& sum : sums) sum *= p.share(data);
    }
  });
}

/// At a tie, the difference counts as positive.
void plain_backward(Call& call) {
  const auto& p = call.params<CorrelationParams>();
  const Shape& data = call.in[0].shape;
  const Shape& out = call.out[0].shape;
  const double share = p.share(data);
  for (const Tensor& gradient : call.in_grad) zero_tensor(gradient);
  auto* da = call.in_grad[0].as<double>();
  auto* db = call.in_grad[1].as<double>();
  const auto add = [&](int64_t o, int64_t i, int64_t j) {
    const double g = call.out_grad[0].as<double>()[o] * share;
    const double a = value_at(call.in[0], i);
    const double b = value_at(call.in[1], j);
    const double sign = 2 * static_cast<double>(a >= b) - 1;
    if (da != nullptr && i >= 0) da[i] += g * (p.is_multiply ? b : sign);
    if (db != nullptr && j >= 0) db[j] += g * (p.is_multiply ? a : -sign);
  };
  parallel_for(data.size(0, 2), grain_for(out.size(1, 4)), [&](int64_t begin, int64_t end) {
    for (int64_t plane = begin; plane < end; ++plane) {
      for (int64_t d = 0; d < out[1]; ++d) {
        for_each_term(call, plane / data[1], plane % data[1], d, add);
      }
    }
  });
}

FlopCount flops(double per_term) {
  return [per_term](const Plan& plan) {
    const double share = plan.params.as<CorrelationParams>().share(plan.in[0].shape);
    return std::round(per_term / share) * static_cast<double>(plan.out[0].size());
  };
}

}  // namespace

OPPERF_OPERATORS(registry) {
  registry.add(
      Op("Correlation", "vision",
         "Compares patches of two images, with an output channel for each displacement.")
          .params<CorrelationParams>()
          .input({.name = "data1", .help = "Batch by channels by height by width."})
          .input({.name = "data2", .help = "Images of the same shape, whose patches are moved."})
          .infer(infer_correlation)
          .kernel(cpu_kernel({plain_forward, correlate_tuned}))
          .on_gpu()
          .flops(flops(2))
          .gradient({.kernel = cpu_kernel({plain_backward, correlate_tuned}),
                     .reads = {.inputs = {0, 1}},
                     .flops = flops(4)})
          .accuracy(Accuracy::summed(16), Accuracy::summed(32))
          .shape_class("image")
          .batched({0, 1}));
}

}  // namespace opperf::vision
