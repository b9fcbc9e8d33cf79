#include "ops/common/broadcast.h"

#include <algorithm>

namespace opperf {
namespace {

/// The extent of the axis that is `depth` from the innermost; missing axes count as 1.
int64_t extent_at(const Shape& shape, int depth) {
  return depth < shape.rank() ? shape[shape.rank() - 1 - depth] : 1;
}

void add_axis(Strides& strides, int64_t extent, int64_t stride) {
  if (extent == 1) return;
  const int last = strides.rank - 1;
  if (last >= 0 && stride == strides.stride[last] * strides.extent[last]) {
    strides.extent[last] *= extent;
    return;
  }
  strides.extent[strides.rank] = extent;
  strides.stride[strides.rank++] = stride;
}

Strides finished(Strides strides) {
  if (strides.rank == 0) strides.extent[strides.rank++] = 1;
  return strides;
}

Strides axes_where(bool stretched, const Shape& operand, const Shape& result) {
  Strides strides;
  int64_t stride = 1;
  for (int depth = 0; depth < result.rank(); ++depth) {
    const int64_t extent = extent_at(result, depth);
    if ((extent_at(operand, depth) != extent) == stretched) add_axis(strides, extent, stride);
    stride *= extent;
  }
  return finished(strides);
}

}  // namespace

bool broadcast_shapes(const Shape& a, const Shape& b, Shape& result) {
  result = a.rank() >= b.rank() ? a : b;
  for (int depth = 0; depth < result.rank(); ++depth) {
    const int64_t x = extent_at(a, depth);
    const int64_t y = extent_at(b, depth);
    if (x != y && x != 1 && y != 1) return false;
    result[result.rank() - 1 - depth] = x == 1 ? y : x;
  }
  return true;
}

Strides Strides::broadcast(const Shape& operand, const Shape& result) {
  Strides strides;
  int64_t stride = 1;
  for (int depth = 0; depth < result.rank(); ++depth) {
    const int64_t extent = extent_at(operand, depth);
    add_axis(strides, extent_at(result, depth), extent == 1 ? 0 : stride);
    stride *= extent;
  }
  return finished(strides);
}

Strides Strides::kept(const Shape& operand, const Shape& result) {
  return axes_where(false, operand, result);
}

Strides Strides::stretched(const Shape& operand, const Shape& result) {
  return axes_where(true, operand, result);
}

}  // namespace opperf
