// Index arithmetic for operands that are broadcast, on host and device.
#pragma once

#include "runtime/portable.h"
#include "runtime/shape.h"

namespace opperf {

/// Axes are aligned at the right, and an extent of 1 stretches. Returns false if the shapes clash.
bool broadcast_shapes(const Shape& a, const Shape& b, Shape& result);

/// Maps positions in a row-major walk to offsets. Axes are listed innermost first, without those of
/// extent 1, and neighbours that step alike are merged; there is always at least one.
struct Strides {
  int rank = 0;
  int64_t extent[Shape::kMaxRank] = {};
  int64_t stride[Shape::kMaxRank] = {};

  /// Where `operand` holds each element of `result`.
  static Strides broadcast(const Shape& operand, const Shape& result);
  /// Where `result` holds the elements that `operand` has, or the copies made of its first element.
  /// The sum of one offset of each kind reaches every element of `result` once.
  static Strides kept(const Shape& operand, const Shape& result);
  static Strides stretched(const Shape& operand, const Shape& result);

  /// `Index` may be 32 bits wide if all offsets fit, which makes the divisions much cheaper on a
  /// GPU.
  template <class Index>
  OPPERF_HD Index offset(Index position) const {
    Index offset = 0;
    for (int axis = 0; axis + 1 < rank; ++axis) {
      const auto size = static_cast<Index>(extent[axis]);
      offset += position % size * static_cast<Index>(stride[axis]);
      position /= size;
    }
    return offset + position * static_cast<Index>(stride[rank - 1]);
  }
};

}  // namespace opperf
