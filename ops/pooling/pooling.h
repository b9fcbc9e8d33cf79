// What the kernels of Pooling share.
#pragma once

#include <algorithm>

#include "ops/common/window.h"
#include "runtime/call.h"
#include "runtime/portable.h"

namespace opperf {

enum class PoolType : uint8_t { max, avg, sum, lp };

struct Pooling {
  Window window;
  PoolType type = PoolType::max;
  int power = 1;  ///< of lp, where it is 2 or 3, since a power of 1 is a sum
  bool counts_padding = true;
  /// Pooling_v1's rules: an average divides by the whole window, and a maximum sees the padding as
  /// zeros and gives every tie the gradient.
  bool is_v1 = false;

  /// Whether the one window is the whole plane.
  bool is_global() const {
    return std::all_of(window.axes.begin(), window.axes.end(), [](const WindowAxis& axis) {
      return axis.kernel == axis.in && axis.pad == 0 && axis.out == 1;
    });
  }

  /// An axis's share of the divisor of an average.
  template <class Axis, class Index = decltype(Axis::in)>
  OPPERF_HD Index count(const Axis& axis, decltype(Axis::in) output) const {
    if (is_v1) return axis.kernel;
    const Index start = output * axis.stride - axis.pad;
    const Index reach = counts_padding ? axis.pad : 0;
    return std::max<Index>(std::min(start + axis.kernel, axis.in + reach) - std::max(start, -reach),
                           1);
  }
};

Pooling pooling_of(const Params& params, const Shape& data);
Pooling pooling_v1_of(const Params& params, const Shape& data);

/// Whether the window in that row and column of the output covers any padding.
template <class Axis, class Index>
OPPERF_HD bool holds_padding(const Axis& height, Index row, const Axis& width, Index column) {
  const Index top = row * height.stride - height.pad;
  const Index left = column * width.stride - width.pad;
  if (top >= height.in + height.pad || left >= width.in + width.pad) return false;
  return top < 0 || (height.pad > 0 && top + height.kernel > height.in) || left < 0 ||
         (width.pad > 0 && left + width.kernel > width.in);
}

// Each kernel serves both passes.

/// Any case, in float32 or float64, with sums in float64.
void pool_plain(Call& call, const Pooling& pooling);
/// Any case in float32, by the best of these kernels.
void pool_tuned(Call& call, const Pooling& pooling);
/// Channels-first max, avg and sum in float32. Returns false for a window that it cannot stage.
bool pool_sliding(Call& call, const Pooling& pooling);
/// Likewise, for 2x2 windows with a stride of 2. Returns false for any other.
bool pool_halving(Call& call, const Pooling& pooling);
/// Likewise, where the one window is the whole plane.
void pool_global(Call& call, const Pooling& pooling);

}  // namespace opperf
