// A sliding window, tap by tap and row by row, with the padding cut off.
#pragma once

#include <algorithm>

#include "ops/common/parallel.h"
#include "ops/common/window.h"

namespace opperf {

/// Adjacent outputs of one row, and the inputs that one tap reads for them.
struct WindowRun {
  int64_t tap;
  int64_t out;    ///< the first output, within its plane
  int64_t in;     ///< the first input; the others follow at the width's stride
  int64_t count;  ///< at least 1
};

/// Visits the runs of one plane, ordered by tap and then by output.
template <class Visit>
void for_each_run(const Window& window, const Visit& visit) {
  const auto& [depth, height, width] = window.axes;
  // The first output at which a tap reads `position` or beyond.
  const auto reaching = [](const WindowAxis& axis, int64_t tap, int64_t position) {
    const int64_t distance = std::max<int64_t>(position + axis.pad - tap * axis.dilate, 0);
    return std::min(ceil_div(distance, axis.stride), axis.out);
  };
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    const int64_t tap_z = tap / width.kernel / height.kernel;
    const int64_t tap_y = tap / width.kernel % height.kernel;
    const int64_t tap_x = tap % width.kernel;
    const int64_t x = reaching(width, tap_x, 0);
    const int64_t count = reaching(width, tap_x, width.in) - x;
    if (count == 0) continue;
    const int64_t first_y = reaching(height, tap_y, 0);
    const int64_t end_y = reaching(height, tap_y, height.in);
    const int64_t end_z = reaching(depth, tap_z, depth.in);
    const int64_t column = width.start(x) + tap_x * width.dilate;
    for (int64_t z = reaching(depth, tap_z, 0); z < end_z; ++z) {
      const int64_t top = (depth.start(z) + tap_z * depth.dilate) * height.in;
      for (int64_t y = first_y; y < end_y; ++y) {
        const int64_t row = top + height.start(y) + tap_y * height.dilate;
        visit(WindowRun{tap, (z * height.out + y) * width.out + x, row * width.in + column, count});
      }
    }
  }
}

/// Calls `body(i, i * stride)` for each i below `count`, so that the usual strides are vectorised.
template <class Body>
void for_each_step(int64_t count, int64_t stride, const Body& body) {
  const auto loop = [&](auto step) {
    for (int64_t i = 0; i < count; ++i) body(i, i * step);
  };
  if (stride == 1) return loop(std::integral_constant<int64_t, 1>());
  stride == 2 ? loop(std::integral_constant<int64_t, 2>()) : loop(stride);
}

}  // namespace opperf
