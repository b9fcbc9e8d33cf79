// Quantised values: small codes, of which each run of neighbours shares a scale.
#pragma once

#include <algorithm>

#include "ops/common/formula.h"
#include "runtime/call.h"

namespace opperf::quantized {

/// A 4-bit code is stored with this added, two to a uint8, the first in the low half.
inline constexpr int kNibbleBias = 8;

OPPERF_HD int nibble_at(const uint8_t* pairs, int64_t position) {
  return (pairs[position / 2] >> (position % 2 * 4) & 15) - kNibbleBias;
}

/// What a tensor of codes can hold. Its dtype is int8, a float8, or uint8 for 4-bit codes.
struct CodeRange {
  double lowest;
  double highest;
  bool is_whole = true;

  static CodeRange of(DType dtype) {
    if (dtype == DType::uint8) return {-8, 7};
    if (dtype == DType::int8) return {-128, 127};
    return {-float_limits(dtype).largest, float_limits(dtype).largest, false};
  }

  /// The scale that gives the largest size in a run the highest code. It is never 0.
  OPPERF_HD float scale_for(double largest) const {
    constexpr float kLeast = 0x1p-126F;
    const auto scale = static_cast<float>(largest / highest);
    return scale < kLeast ? kLeast : scale;
  }

  /// The code, but for the rounding to a float8. Ties go to the even one, and NaN to the integer 0.
  template <class T>
  OPPERF_HD T encode(T x, T scale) const {
    using fn::is_nan, fn::select;
    const T ratio = x / scale;
    const T limited =
        select(ratio > T(highest), T(highest), select(ratio < T(lowest), T(lowest), ratio));
    if (!is_whole) return limited;
    const T rounder(std::is_same_v<T, double> ? 0x1.8p52 : 0x1.8p23);
    return select(is_nan(limited), T(0), (limited + rounder) - rounder);
  }
};

/// Value i is code i times `scales[i / run]`, plus `zeros[i / run]`. Both of those may be null.
struct Codes {
  Tensor codes;
  Tensor scales;
  Tensor zeros;
  int64_t run = 1;

  bool has_nibbles() const { return codes.dtype == DType::uint8; }
  int64_t size() const { return codes.size() * (has_nibbles() ? 2 : 1); }
};

/// The values from `first` on, in any floating dtype and on all threads. With 4-bit codes, `first`
/// and the size are even.
void decode(const Codes& codes, int64_t first, const Tensor& values);

/// The loops on a few floats.
struct Loops {
  float (*largest_size)(const float* x, int64_t count);
  void (*encode)(const float* x, int64_t count, float scale, CodeRange range, float* codes);
  void (*scale)(float* x, int64_t count, float scale, float zero);
  void (*pack_nibbles)(const float* codes, int64_t pairs, uint8_t* bytes);
  void (*unpack_nibbles)(const uint8_t* bytes, int64_t pairs, float* codes);
};

/// Those of the active SIMD target.
Loops active_loops();

/// The codes that are converted at a time.
inline constexpr int64_t kBlock = 2048;

}  // namespace opperf::quantized
