// The two 8-bit floating types, with PyTorch's names and rounding. They only store.
#pragma once

#include "runtime/half.h"

namespace opperf {

/// With 5 bits of exponent it is a shortened float16. With 4 it has no infinities, which leaves
/// room up to 448, and larger values saturate.
template <int kExponentBits>
struct Float8 {
  uint8_t bits;

  static constexpr int kMantissaBits = 7 - kExponentBits;
  static constexpr uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
  static constexpr bool kHasInfinity = kExponentBits == 5;

  /// Rounds to nearest, ties to even.
  OPPERF_HD static Float8 from(float value) {
    constexpr int kDropped = 23 - kMantissaBits;
    constexpr uint32_t kTop = kHasInfinity ? 0x7cU : 0x7eU;
    // Floats next to this one are as far apart as the subnormals are, so an addition rounds.
    constexpr uint32_t kRounder = (128 - kBias + kDropped) << 23;
    const auto all = same_bits<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffffU;
    const uint32_t subnormal =
        same_bits<uint32_t>(same_bits<float>(magnitude) + same_bits<float>(kRounder)) - kRounder;
    const uint32_t normal = (magnitude - ((127 - kBias) << 23) + (1U << (kDropped - 1)) - 1 +
                             ((magnitude >> kDropped) & 1U)) >>
                            kDropped;
    const uint32_t number = magnitude < (128 - kBias) << 23 ? subnormal : normal;
    const uint32_t result = magnitude > 0x7f800000U ? 0x7fU : number < kTop ? number : kTop;
    return {static_cast<uint8_t>(result | ((all >> 24) & 0x80U))};
  }

  OPPERF_HD float value() const {
    if constexpr (kHasInfinity) return Float16{static_cast<uint16_t>(bits << 8)}.value();
    const uint32_t magnitude = (bits & 0x7fU) == 0x7fU ? 0x7e00U : (bits & 0x7fU) << 7;
    return Float16{static_cast<uint16_t>(magnitude | (bits & 0x80U) << 8)}.value() * 256;
  }
};

using Float8E4M3 = Float8<4>;
using Float8E5M2 = Float8<5>;

}  // namespace opperf
