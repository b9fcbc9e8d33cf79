// The reverse of a reduction: an elementwise formula on `Floats`, whose factors have one value for
// each group.
#pragma once

#include <array>

#include "ops/common/floats.h"
#include "ops/common/groups.h"

namespace opperf {

struct Spread {
  /// In the tensors x and y, the factors a to d, and the scale s.
  enum class Formula : uint8_t {
    fill,                  ///< a
    unless_nan,            ///< a, or 0 where x is NaN
    quotient,              ///< b / x * a, or 0 where x is NaN
    where_equal,           ///< a where x = b, and else 0
    sign,                  ///< a times the sign of x, or 0 where x is NaN
    scaled,                ///< x * a
    linear,                ///< x * a + b
    centered,              ///< (x - c) * a + b
    normalize_gradient,    ///< (y - d - (x - c) * b) * a
    softmax,               ///< exp((x - b) * s) * a, where the power is at most 1
    log_softmax,           ///< (x - b) * s + a
    softmax_gradient,      ///< x * (y - a - b) * s
    log_softmax_gradient,  ///< (y - exp(x) * a) * s
  };

  Formula formula;
  Floats out;  ///< may be x or y
  Floats x;
  Floats y;
  std::array<const float*, 4> factors = {};
  float scale = 1;
};

/// In parallel.
void spread(const Groups& groups, const Spread& job);
/// On the calling thread.
void spread_part(const Groups& groups, const Spread& job, Range part, Range members);

/// Serves one tile, at which the job's pointers start.
using SpreadLoop = void (*)(const Spread&, const Tile&);
SpreadLoop spread_loop(const Spread& job, bool by_rows);

}  // namespace opperf
