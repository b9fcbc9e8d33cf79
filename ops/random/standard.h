// Uniform, normal and exponential draws before they are shifted and scaled. They take one word for
// each element, so they suit SIMD.
#pragma once

#include <cmath>

#include "ops/random/batch.h"
#include "ops/random/bits.h"

namespace opperf::rng {

/// Box and Muller's method makes normal draws in pairs. The two lie this far apart, which is the
/// widest vector, so that no target needs a shuffle and all agree.
inline constexpr int64_t kPartner = 16;

/// Writes the draws of `count` elements from the start of a chunk on, and perhaps more up to its
/// end.
void standard_draws(const Bits& bits, Law law, int64_t first, int64_t count, float* draws);
/// The same draws with more digits, which come from a second round.
void standard_draws(const Bits& bits, Law law, int64_t first, int64_t count, double* draws);

/// Takes a standard draw to shift + scale * draw, kept from `least` to `most`.
struct Placement {
  double shift = 0;
  double scale = 1;
  double least = -HUGE_VAL;
  double most = HUGE_VAL;

  /// NaN stays.
  double operator()(double draw) const {
    const double x = shift + scale * draw;
    const double raised = x < least ? least : x;
    return raised > most ? most : raised;
  }
};

/// `out` may be `draws`.
void place(const Placement& placement, const float* draws, float* out, int64_t count);

}  // namespace opperf::rng
