#include "ops/vision/grid.h"

#include <cmath>

#include "ops/common/parallel.h"
#include "ops/common/spelled.h"
#include "ops/common/widen.h"
#include "ops/vision/cells.h"
#include "runtime/registry.h"

namespace opperf::vision {
namespace {

std::vector<double> positions(int64_t extent) {
  std::vector<double> result(extent);
  const Ruler ruler(extent);
  for (int64_t i = 0; i < extent; ++i) result[i] = ruler(i);
  return result;
}

struct GridParams {
  enum class Transform : uint8_t { affine, warp };

  Transform transform_type = Transform::affine;
  Tuple target_shape = {0, 0};

  static void describe(Fields<GridParams>& f) {
    f.choice("transform_type", &GridParams::transform_type, {"affine", "warp"},
             "Whether data holds matrices or optical flow.")
        .required()
        .timed({"warp"});
    f.add("target_shape", &GridParams::target_shape,
          "The height and width for affine; a flow has its own.")
        .at_least(0);
  }
};

void infer_grid(Inference& inference) {
  const Shape& data = inference.shape(0);
  if (!is_affine(inference.params())) {
    if (data.rank() != 4 || data[1] != 2) {
      fail("data has shape ", data, ", but warp needs batch by 2 by height by width");
    }
    return inference.output(data);
  }
  if (data.rank() != 2 || data[1] != 6) {
    fail("data has shape ", data, ", but affine needs batch by 6");
  }
  const Tuple& size = inference.params<GridParams>().target_shape;
  require_target_shape(size);
  inference.output({data[0], 2, size[0], size[1]});
}

template <class T>
void affine(const Call& call) {
  const Shape& shape = call.out[0].shape;
  const int64_t size = shape.size(1, 4);
  const AffineGrid grid(shape[2], shape[3]);
  parallel_for(shape[0], grain_for(size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      call.is_backward
          ? grid.gradient(call.out_grad[0].as<T>() + i * size, call.in_grad[0].as<T>() + i * 6)
          : grid.fill(call.in[0].as<T>() + i * 6, call.out[0].as<T>() + i * size);
    }
  });
}

/// A pixel's own position plus its flow, which is given in pixels.
template <class T>
void warp(const Call& call) {
  const int64_t height = call.out[0].shape[2];
  const int64_t width = call.out[0].shape[3];
  const std::vector<double> ys = positions(height);
  const std::vector<double> wide_xs = positions(width);
  const std::vector<T> xs(wide_xs.begin(), wide_xs.end());
  const T* const from = (call.is_backward ? call.out_grad[0] : call.in[0]).as<T>();
  T* const to = (call.is_backward ? call.in_grad[0] : call.out[0]).as<T>();
  parallel_for(call.out[0].size() / width, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const bool is_x = row / height % 2 == 0;
      const auto scale = static_cast<T>(spacing(is_x ? width : height));
      const T* const in = from + row * width;
      T* const out = to + row * width;
      if (is_x && !call.is_backward) {
        for (int64_t i = 0; i < width; ++i) out[i] = in[i] * scale + xs[i];
      } else {
        const auto start = static_cast<T>(call.is_backward ? 0 : ys[row % height]);
        for (int64_t i = 0; i < width; ++i) out[i] = in[i] * scale + start;
      }
    }
  });
}

template <class T>
void generate(Call& call) {
  is_affine(call.params()) ? affine<T>(call) : warp<T>(call);
}

bool tuned_grid(Call& call) {
  generate<float>(call);
  call.impl = "rows";
  return true;
}

}  // namespace

bool is_affine(const Params& params) {
  return params.as<GridParams>().transform_type == GridParams::Transform::affine;
}

AffineGrid::AffineGrid(int64_t height, int64_t width)
    : xs_(positions(width)), ys_(positions(height)) {}

void AffineGrid::drop_signs() {
  for (double& x : xs_) x = std::abs(x);
  for (double& y : ys_) y = std::abs(y);
}

Shaping near_identity() {
  return {"transforms near the identity", [](const Plan&, std::span<double> values) {
            for (size_t i = 0; i < values.size(); ++i) {
              values[i] = values[i] / 5 + (i % 6 == 0 || i % 6 == 4 ? 1 : 0);
            }
          }};
}

void require_target_shape(const Tuple& target_shape) {
  if (target_shape.size() != 2 || target_shape[0] < 1 || target_shape[1] < 1) {
    fail("target_shape is ", spelled(target_shape), ", but needs a positive height and width");
  }
}

OPPERF_OPERATORS(registry) {
  const Kernel kernel = cpu_kernel({generate<double>, tuned_grid});
  registry.add(
      Op("GridGenerator", "vision", "Makes a grid for BilinearSampler from a transform or a flow.")
          .params<GridParams>()
          .input({.name = "data",
                  .help = "Batch by 6 for affine; batch by 2 by height by width for warp."})
          .infer(infer_grid)
          .kernel(kernel)
          .on_gpu()
          .flops(flops_per_output(2))
          .gradient({.kernel = kernel,
                     .flops =
                         [](const Plan& plan) {
                           return flops_per_output(is_affine(plan.params) ? 3 : 1)(plan);
                         }})
          .accuracy(Accuracy::summed(8), Accuracy::summed(8))
          .differs("Along an axis of one pixel the position is 0; MXNet divides by zero.")
          .shape_class("image")
          .batched({0}));
}

}  // namespace opperf::vision
