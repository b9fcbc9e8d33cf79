#include <algorithm>
#include <cmath>

#include "ops/common/parallel.h"
#include "ops/common/product.h"
#include "ops/common/simd.h"
#include "ops/common/stencil.h"
#include "ops/conv/convolution.h"

namespace opperf {
namespace {

/// With more filters in a group, or smaller planes, oneDNN is faster in spite of its reorders.
constexpr int64_t kMostFilters = 4;
constexpr int64_t kLeastPixels = 48;

bool suits_planes(const Convolution& c) {
  return !c.window.channels_last && c.group_filters() <= kMostFilters &&
         c.window.out_pixels() >= kLeastPixels;
}

/// oneDNN's vectors run across the groups here, which spares it a sum over lanes for each weight.
bool onednn_has_faster_gradient(const Convolution& c) {
  const auto is_usual = [](const WindowAxis& axis) {
    return axis.dilate == 1 && axis.kernel <= 3 && axis.stride == 1 && 2 * axis.pad < axis.kernel;
  };
  return c.groups >= 16 && c.groups == c.filters && c.groups == c.window.channels &&
         c.window.rank == 2 && std::ranges::all_of(c.window.axes, is_usual);
}

double sum_of(const float* values, int64_t count) {
  std::array<double, 8> parts{};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int64_t way = 0; way < 8; ++way) parts[way] += values[i + way];
  }
  double sum = 0;
  for (; i < count; ++i) sum += values[i];
  for (const double part : parts) sum += part;
  return sum;
}

/// The work is shared out by image and group. All of a group's output planes are staged at once,
/// and its input planes one at a time.
class Planes {
 public:
  Planes(Call& call, const Convolution& c, const Stencil& stencil)
      : call_(call),
        c_(c),
        stencil_(stencil),
        channels_(c.group_channels()),
        filters_(c.group_filters()),
        taps_(c.window.taps()),
        in_pixels_(c.window.in_pixels()),
        out_pixels_(c.window.out_pixels()),
        items_(c.window.batch * c.groups),
        parts_(part_count(items_, grain_for(channels_ * filters_ * (in_pixels_ + out_pixels_)))),
        ins_(stencil.inputs(call, parts_)),
        outs_(stencil.outputs(call, parts_ * filters_)) {}

  void forward() const {
    parallel_parts(items_, parts_, [&](int part, int64_t begin, int64_t end) {
      ins_.fill(part, 0);
      for (int64_t item = begin; item < end; ++item) forward_item(part, item);
    });
  }

  void backward() const {
    const int64_t weights = call_.in[1].size();
    // Each part has its own sums for the weight, followed by those for the bias.
    const int64_t size = weights + c_.filters;
    double* const sums = call_.scratch<double>(parts_ * size);
    const Stencil::Planes in_grads = stencil_.inputs(call_, parts_);
    parallel_parts(items_, parts_, [&](int part, int64_t begin, int64_t end) {
      double* const own = sums + part * size;
      std::fill_n(own, size, 0.0);
      ins_.fill(part, 0);
      for (int64_t f = 0; f < filters_; ++f) outs_.fill(part * filters_ + f, 0);
      for (int64_t item = begin; item < end; ++item) {
        backward_item(part, item, in_grads[part], own, own + weights);
      }
    });
    const auto add_up = [&](const Tensor& gradient, int64_t first) {
      for (int64_t i = 0, count = gradient ? gradient.size() : 0; i < count; ++i) {
        double total = 0;
        for (int part = 0; part < parts_; ++part) total += sums[part * size + first + i];
        gradient.as<float>()[i] = static_cast<float>(total);
      }
    };
    add_up(call_.in_grad[1], 0);
    if (c_.has_bias) add_up(call_.in_grad[2], weights);
  }

 private:
  float* input(const Tensor& tensor, int64_t item, int64_t channel) const {
    return tensor.as<float>() + (item * channels_ + channel) * in_pixels_;
  }
  float* output(const Tensor& tensor, int64_t item, int64_t filter) const {
    return tensor.as<float>() + (item * filters_ + filter) * out_pixels_;
  }

  void forward_item(int part, int64_t item) const {
    const int64_t first = item % c_.groups * filters_;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      stencil_.load_input(input(call_.in[0], item, channel), ins_[part]);
      for (int64_t f = 0; f < filters_; ++f) {
        std::optional<float> start;
        if (channel == 0) start = c_.has_bias ? call_.in[2].as<float>()[first + f] : 0;
        const float* weights =
            call_.in[1].as<float>() + ((first + f) * channels_ + channel) * taps_;
        stencil_.correlate(ins_[part], weights, start, outs_[part * filters_ + f]);
      }
    }
    for (int64_t f = 0; f < filters_; ++f) {
      stencil_.store_output(outs_[part * filters_ + f], output(call_.out[0], item, f));
    }
  }

  void backward_item(int part, int64_t item, float* in_grad, double* weight_sums,
                     double* bias_sums) const {
    const int64_t first = item % c_.groups * filters_;
    const Tensor& data_grad = call_.in_grad[0];
    const Tensor& weight_grad = call_.in_grad[1];
    for (int64_t f = 0; f < filters_; ++f) {
      const float* plane = output(call_.out_grad[0], item, f);
      stencil_.load_output(plane, outs_[part * filters_ + f]);
      if (c_.has_bias && call_.in_grad[2]) bias_sums[first + f] += sum_of(plane, out_pixels_);
    }
    for (int64_t channel = 0; channel < channels_; ++channel) {
      if (weight_grad) stencil_.load_input(input(call_.in[0], item, channel), ins_[part]);
      for (int64_t f = 0; f < filters_; ++f) {
        const int64_t at = ((first + f) * channels_ + channel) * taps_;
        const float* out_grad = outs_[part * filters_ + f];
        if (weight_grad) stencil_.add_weight_gradient(ins_[part], out_grad, weight_sums + at);
        if (data_grad) stencil_.spread(out_grad, call_.in[1].as<float>() + at, f > 0, in_grad);
      }
      if (data_grad) stencil_.store_input(in_grad, input(data_grad, item, channel));
    }
  }

  Call& call_;
  const Convolution& c_;
  const Stencil& stencil_;
  int64_t channels_;  ///< of a group
  int64_t filters_;   ///< of a group
  int64_t taps_;
  int64_t in_pixels_;
  int64_t out_pixels_;
  int64_t items_;
  int parts_;
  Stencil::Planes ins_;
  Stencil::Planes outs_;
};

}  // namespace

bool suits_bfloat16(const Call& call, const Convolution& c) {
  return has_dot_products(call.dtype()) && has_uniform_inputs(call) && !suits_planes(c);
}

bool convolve_planes(Call& call, const Convolution& c) {
  if (!suits_planes(c)) return false;
  if (call.is_backward && onednn_has_faster_gradient(c)) return false;
  const std::span weights(call.in[1].as<float>(), call.in[1].size());
  if (call.is_backward && !std::ranges::all_of(weights, [](float w) { return std::isfinite(w); })) {
    return false;
  }
  const std::optional<Stencil> stencil = Stencil::of(c.window);
  if (!stencil) return false;
  const Planes planes(call, c, *stencil);
  call.is_backward ? planes.backward() : planes.forward();
  call.impl = simd::active_name();
  return true;
}

}  // namespace opperf
