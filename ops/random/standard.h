// Uniform, normal and exponential draws before they are shifted and scaled. They take one word for
// each element, so they suit SIMD.
#pragma once

#include <cmath>

#include "ops/random/batch.h"
#include "ops/random/bits.h"
#include "runtime/convert.h"

namespace opperf::rng {

/// Box and Muller's method makes normal draws in pairs. The two lie this far apart, which is the
/// widest vector, so that no target needs a shuffle and all agree.
inline constexpr int64_t kPartner = 16;

/// In (0, 1), from an element's words in the first two rounds. The last bit of the leading word is
/// left for the mirror of a normal pair.
OPPERF_HD double fine_unit(uint32_t leading, uint32_t trailing) {
  const int64_t digits = (int64_t{leading >> 1} << 21) | (trailing >> 11);
  return (static_cast<double>(digits) + 0.5) * 0x1p-52;
}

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
  OPPERF_HD double operator()(double draw) const {
    const double x = shift + scale * draw;
    const double raised = x < least ? least : x;
    return raised > most ? most : raised;
  }
};

/// The first value of type T from x on in the direction of `sign`, leaving out x if `strictly`.
template <class T, class Word>
OPPERF_HD double next_value(double x, double sign, bool strictly) {
  const T nearest = convert_value<T>(x);
  const auto value = convert_value<double>(nearest);
  if (value == x ? !strictly : (value > x) == (sign > 0)) return value;
  if (value == 0) return sign * convert_value<double>(same_bits<T>(Word{1}));
  const auto bits = same_bits<Word>(nearest);
  return convert_value<double>(
      same_bits<T>(static_cast<Word>(value * sign > 0 ? bits + 1 : bits - 1)));
}

/// The limits are values of T, so rounding cannot take a draw past them.
template <class T, class Word>
OPPERF_HD Placement uniform_placement(double low, double high) {
  const double sign = high < low ? -1 : 1;
  double from = next_value<T, Word>(low, sign, false);
  double to = next_value<T, Word>(high, -sign, true);
  if (sign * from > sign * to) from = to = low;  // T has no value in the interval
  return {low, high - low, std::min(from, to), std::max(from, to)};
}

OPPERF_HD Placement placement_of(const Distribution& d, DType dtype) {
  if (!d.is_valid()) return {.shift = NAN};
  if (d.law == Law::normal) return {d.a, d.b};
  if (d.law == Law::exponential) return {0, 1 / d.a};
  if (dtype == DType::float32) return uniform_placement<float, uint32_t>(d.a, d.b);
  if (dtype == DType::float16) return uniform_placement<Float16, uint16_t>(d.a, d.b);
  if (dtype == DType::bfloat16) return uniform_placement<BFloat16, uint16_t>(d.a, d.b);
  return uniform_placement<double, uint64_t>(d.a, d.b);
}

/// `out` may be `draws`.
void place(const Placement& placement, const float* draws, float* out, int64_t count);
/// Uniform or normal draws that each have their own parameters. Returns false, with `out` spoilt,
/// if one is not finite or lies on the open end of its interval, and so needs its `Placement`.
bool place_each(Law law, const float* a, const float* b, const float* draws, float* out,
                int64_t count);

}  // namespace opperf::rng
