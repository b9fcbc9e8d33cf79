// What the kernels of Pooling share.
#pragma once

#include <algorithm>

#include "ops/common/window.h"
#include "runtime/call.h"

namespace opperf {

enum class PoolType : uint8_t { max, avg, sum, lp };

struct Pooling {
  Window window;
  PoolType type = PoolType::max;
  int power = 1;  ///< of lp, where it is 2 or 3, since a power of 1 is a sum
  bool counts_padding = true;
  bool counts_overhang = false;  ///< the part of a window that lies beyond the padding

  /// An axis's share of the divisor of an average.
  int64_t count(const WindowAxis& axis, int64_t output) const {
    if (counts_overhang) return axis.kernel;
    const int64_t start = axis.start(output);
    const int64_t reach = counts_padding ? axis.pad : 0;
    return std::max<int64_t>(
        std::min(start + axis.kernel, axis.in + reach) - std::max(start, -reach), 1);
  }
};

// Each kernel serves both passes.

/// Any case, in float32 or float64, with sums in float64.
void pool_plain(Call& call, const Pooling& pooling);
/// Any case in float32, by the best of these kernels.
void pool_tuned(Call& call, const Pooling& pooling);
/// Channels-first max, avg and sum in float32. Returns false for a window that it cannot stage.
bool pool_sliding(Call& call, const Pooling& pooling);
/// Likewise, where the one window is the whole plane.
void pool_global(Call& call, const Pooling& pooling);

}  // namespace opperf
