// Conversion between dtypes, defined for every value.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "runtime/dtype.h"

namespace opperf {

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
/// The floating types that only store, and compute in float.
template <class T>
inline constexpr bool kIsShortFloat =
    kIsHalf<T> || std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>;

/// Narrows to float and keeps the last bit odd if anything was lost, so that rounding the result
/// again to fewer bits gives what rounding once would.
OPPERF_HD float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto back = static_cast<double>(nearest);
  if (back == value || std::isnan(value)) return nearest;
  const bool overshot = value > 0 ? back > value : back < value;
  return same_bits<float>((same_bits<uint32_t>(nearest) - (overshot ? 1U : 0U)) | 1U);
}

/// Floating results round to nearest. From floating to int32 or int64, values truncate and
/// saturate, and NaN gives 0; the 8-bit integers take the low bits of the int32. Integers wrap.
template <class To, class From>
OPPERF_HD To convert_value(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsShortFloat<From>) {
    return convert_value<To>(value.value());
  } else if constexpr (kIsShortFloat<To> && std::is_same_v<From, float>) {
    return To::from(value);
  } else if constexpr (kIsShortFloat<To>) {
    return To::from(narrow_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From(0);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr auto kLargest = static_cast<Wide>(sizeof(To) == 8 ? INT64_MAX : INT32_MAX);
    constexpr auto kLimit = static_cast<From>(sizeof(To) == 8 ? 0x1p63 : 0x1p31);
    if (std::isnan(value)) return 0;
    if (value >= kLimit) return static_cast<To>(kLargest);
    return static_cast<To>(static_cast<Wide>(value < -kLimit ? -kLimit : value));
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

/// Converts `count` elements in host memory, on the calling thread.
void convert(const void* from, DType from_dtype, void* to, DType to_dtype, int64_t count);

/// What `value` becomes when it is stored as `dtype`.
double round_to(DType dtype, double value);

}  // namespace opperf
