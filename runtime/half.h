// The two 16-bit floating types. They only store; arithmetic happens in float.
#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/portable.h"

namespace opperf {

template <class To, class From>
OPPERF_HD To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct Float16 {
  uint16_t bits;

  /// Rounds to nearest, ties to even.
  OPPERF_HD static Float16 from(float value) {
#ifdef __CUDA_ARCH__
    uint16_t result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return {result};
#else
    const auto all = same_bits<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffffU;
    uint32_t result = 0;
    if (magnitude >= 0x47800000U) {  // 2^16 and beyond
      result = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Floats next to 0.5 are 2^-24 apart, as float16 subnormals are, so the addition rounds.
      result = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      result = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return {static_cast<uint16_t>(result | ((all >> 16) & 0x8000U))};
#endif
  }

  OPPERF_HD float value() const {
#ifdef __CUDA_ARCH__
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
    return result;
#else
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t result = (magnitude << 13) + (112U << 23);
    if (magnitude >= 0x7c00U) result += 112U << 23;
    if (magnitude < 0x400U) result = same_bits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return same_bits<float>(result | ((bits & 0x8000U) << 16));
#endif
  }
};

struct BFloat16 {
  uint16_t bits;

  /// Rounds to nearest, ties to even.
  OPPERF_HD static BFloat16 from(float value) {
    const auto all = same_bits<uint32_t>(value);
    const bool nan = (all & 0x7fffffffU) > 0x7f800000U;
    const uint32_t rounded = nan ? all | 0x400000U : all + 0x7fffU + ((all >> 16) & 1U);
    return {static_cast<uint16_t>(rounded >> 16)};
  }

  OPPERF_HD float value() const { return same_bits<float>(static_cast<uint32_t>(bits) << 16); }
};

}  // namespace opperf
