#include <limits>

#include "ops/common/parallel.h"
#include "ops/common/simd.h"
#include "ops/common/stencil.h"
#include "ops/pooling/pooling.h"

namespace opperf {
namespace {

/// A sum or an average as a correlation: equal weights, and then a factor for each output if the
/// divisor is not the same everywhere.
struct Weights {
  std::vector<float> taps;
  const float* factors = nullptr;
};

Weights weights_of(Call& call, const Pooling& pooling, const Stencil& stencil) {
  const Window& window = pooling.window;
  const auto taps = static_cast<size_t>(window.taps());
  if (pooling.type != PoolType::avg) return {std::vector(taps, 1.0F)};
  const auto is_whole = [&](const WindowAxis& axis) {
    return std::min(pooling.count(axis, 0), pooling.count(axis, axis.out - 1)) == axis.kernel;
  };
  Weights weights{std::vector(taps, 1 / static_cast<float>(taps))};
  if (std::ranges::all_of(window.axes, is_whole)) return weights;

  const auto& [depth, height, width] = window.axes;
  float* const plane = call.scratch<float>(window.out_pixels());
  float* next = plane;
  for (int64_t z = 0; z < depth.out; ++z) {
    for (int64_t y = 0; y < height.out; ++y) {
      const int64_t rows = pooling.count(depth, z) * pooling.count(height, y);
      for (int64_t x = 0; x < width.out; ++x) {
        *next++ = static_cast<float>(taps) / static_cast<float>(rows * pooling.count(width, x));
      }
    }
  }
  const Stencil::Planes staged = stencil.outputs(call, 1);
  staged.fill(0, 0);
  stencil.load_output(plane, staged[0]);
  weights.factors = staged[0];
  return weights;
}

class Planes {
 public:
  Planes(Call& call, const Pooling& pooling, const Stencil& stencil)
      : call_(call),
        stencil_(stencil),
        is_max_(pooling.type == PoolType::max),
        in_pixels_(pooling.window.in_pixels()),
        out_pixels_(pooling.window.out_pixels()),
        count_(pooling.window.batch * pooling.window.channels),
        parts_(part_count(count_, grain_for(in_pixels_ + out_pixels_))),
        weights_(weights_of(call, pooling, stencil)),
        ins_(stencil.inputs(call, parts_)),
        outs_(stencil.outputs(call, parts_)) {}

  void forward() const {
    parallel_parts(count_, parts_, [&](int part, int64_t begin, int64_t end) {
      ins_.fill(part, is_max_ ? kLowest : 0);
      for (int64_t plane = begin; plane < end; ++plane) {
        stencil_.load_input(call_.in[0].as<float>() + plane * in_pixels_, ins_[part]);
        if (is_max_) {
          stencil_.maximum(ins_[part], outs_[part]);
        } else {
          stencil_.correlate(ins_[part], weights_.taps.data(), 0, outs_[part]);
          if (weights_.factors != nullptr) stencil_.scale(weights_.factors, outs_[part]);
        }
        stencil_.store_output(outs_[part], call_.out[0].as<float>() + plane * out_pixels_);
      }
    });
  }

  void backward() const {
    const Stencil::Planes data = stencil_.inputs(call_, is_max_ ? parts_ : 0);
    const Stencil::Planes winners = stencil_.outputs(call_, is_max_ ? parts_ : 0);
    parallel_parts(count_, parts_, [&](int part, int64_t begin, int64_t end) {
      outs_.fill(part, 0);
      if (is_max_) {
        data.fill(part, kLowest);
        winners.fill(part, -1);
      }
      for (int64_t plane = begin; plane < end; ++plane) {
        stencil_.load_output(call_.out_grad[0].as<float>() + plane * out_pixels_, outs_[part]);
        if (is_max_) {
          stencil_.load_input(call_.in[0].as<float>() + plane * in_pixels_, data[part]);
          stencil_.spread_to_maximum(data[part], outs_[part], winners[part], ins_[part]);
        } else {
          if (weights_.factors != nullptr) stencil_.scale(weights_.factors, outs_[part]);
          stencil_.spread(outs_[part], weights_.taps.data(), false, ins_[part]);
        }
        stencil_.store_input(ins_[part], call_.in_grad[0].as<float>() + plane * in_pixels_);
      }
    });
  }

 private:
  static constexpr float kLowest = -std::numeric_limits<float>::infinity();

  Call& call_;
  const Stencil& stencil_;
  bool is_max_;
  int64_t in_pixels_;
  int64_t out_pixels_;
  int64_t count_;
  int parts_;
  Weights weights_;
  Stencil::Planes ins_;
  Stencil::Planes outs_;
};

}  // namespace

bool pool_sliding(Call& call, const Pooling& pooling) {
  const std::optional<Stencil> stencil = Stencil::of(pooling.window);
  if (!stencil) return false;
  const Planes planes(call, pooling, *stencil);
  call.is_backward ? planes.backward() : planes.forward();
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf
