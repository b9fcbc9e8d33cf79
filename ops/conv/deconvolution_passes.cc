// Deconvolution by the kernels of Convolution, with their passes swapped.
#include <algorithm>
#include <cmath>

#include "ops/common/copy.h"
#include "ops/common/parallel.h"
#include "ops/common/rebound.h"
#include "ops/common/sum_to.h"
#include "ops/common/widen.h"
#include "ops/conv/deconvolution.h"
#include "runtime/text.h"

namespace opperf {
namespace {

/// The operands of a pass of the convolution, which runs backward if it wants a gradient.
struct Operands {
  Tensor data;
  Tensor weight;
  Tensor output;  ///< or its gradient
  Tensor data_grad;
  Tensor weight_grad;
};

bool convolve(Call& call, Convolution c, const Operands& x) {
  c.has_bias = false;
  const std::array in = {x.data, x.weight};
  const std::array in_grad = {x.data_grad, x.weight_grad};
  const Rebound rebound(call);
  call.is_backward = x.data_grad || x.weight_grad;
  call.in = in;
  call.out = call.out_grad = {&x.output, 1};
  call.in_grad = in_grad;
  if (x.weight.dtype != DType::float64)
    return (x.weight.dtype == DType::float32 && convolve_planes(call, c)) ||
           convolve_onednn(call, c);
  convolve_plain(call, c);
  return true;
}

template <class T>
void add_bias(const Window& window, const T* bias, const Tensor& output) {
  const int64_t width = window.channels_last ? window.channels : window.in_pixels();
  parallel_for(output.size() / width, grain_for(width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* const y = output.as<T>() + row * width;
      if (window.channels_last) {
        std::transform(y, y + width, bias, y, std::plus());
      } else {
        std::transform(y, y + width, y, [b = bias[row % window.channels]](T v) { return v + b; });
      }
    }
  });
}

template <class T>
bool forward(Call& call, const Convolution& c) {
  // The sums are rounded only once they have the bias.
  const bool is_staged = c.has_bias && call.out[0].dtype != kDTypeOf<T>;
  const Tensor y = is_staged ? call.scratch({call.out[0].shape, kDTypeOf<T>}) : call.out[0];
  if (call.in[0].size() == 0) {
    zero_tensor(y);
  } else if (!convolve(call, c, {{TensorType(y)}, call.in[1], call.in[0], y})) {
    return false;
  }
  if (c.has_bias) add_bias(c.window, in_dtype(call, call.in[2], kDTypeOf<T>).template as<T>(), y);
  if (is_staged) copy_tensor(y, call.out[0]);
  return true;
}

bool backward(Call& call, const Convolution& c) {
  const Tensor& dy = call.out_grad[0];
  const Tensor& weight_grad = call.in_grad[1];
  std::string impl;
  const auto run = [&](const Operands& operands) {
    if (!convolve(call, c, operands)) return false;
    impl = impl.empty() || impl == call.impl ? call.impl : cat(impl, "+", call.impl);
    return true;
  };
  if (call.in_grad[0] && !run({dy, call.in[1], call.in_grad[0]})) return false;
  if (call.in[0].size() == 0) {
    zero_tensor(weight_grad);
  } else if (weight_grad && !run({dy, call.in[1], call.in[0], {}, weight_grad})) {
    return false;
  }
  if (c.has_bias && call.in_grad[2]) {
    Tensor sums = call.in_grad[2];
    for (int i = 0; i < c.window.rank && !c.window.channels_last; ++i) sums.shape.push_back(1);
    sum_to(call, dy, sums);
  }
  if (!impl.empty()) call.impl = impl;
  return true;
}

}  // namespace

void deconvolve_plain(Call& call, const Convolution& adjoint) {
  call.is_backward ? backward(call, adjoint) : forward<double>(call, adjoint);
}

bool deconvolve_tuned(Call& call, const Convolution& adjoint) {
  if (call.in[0].size() == 0) return false;
  if (!call.is_backward) return forward<float>(call, adjoint);
  if (!backward(call, adjoint)) return false;
  // The kernels disagree on whether an infinity is multiplied by the padding's zeros.
  const auto is_unpadded = [](const WindowAxis& axis) { return axis.pad == 0; };
  if (!call.in_grad[1] || std::ranges::all_of(adjoint.window.axes, is_unpadded)) return true;
  const Tensor sums = in_dtype(call, call.in_grad[1], DType::float32);
  return std::ranges::all_of(std::span(sums.as<float>(), sums.size()),
                             [](float sum) { return std::isfinite(sum); });
}

}  // namespace opperf
