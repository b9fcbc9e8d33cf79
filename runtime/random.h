// Counter-based random numbers: a value depends on its position alone, and so on no thread count.
#pragma once

#include <array>
#include <cstdint>

#include "runtime/portable.h"

namespace opperf {

/// The random bits of one call: Philox 4x32-10 (Salmon et al., SC 2011), keyed by the seed.
struct RandomStream {
  static constexpr uint32_t kMultiplier0 = 0xD2511F53;
  static constexpr uint32_t kMultiplier1 = 0xCD9E8D57;
  static constexpr uint32_t kKeyStep0 = 0x9E3779B9;
  static constexpr uint32_t kKeyStep1 = 0xBB67AE85;
  static constexpr int kRounds = 10;

  uint64_t seed = 0;
  uint64_t call = 0;  ///< the upper half of the counter

  /// The 128 bits at `position`, the lower half of the counter.
  OPPERF_HD std::array<uint32_t, 4> block(uint64_t position) const {
    const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
    std::array<uint32_t, 4> x = {low(position), low(position >> 32), low(call), low(call >> 32)};
    uint32_t key0 = low(seed);
    uint32_t key1 = low(seed >> 32);
    for (int round = 0; round < kRounds; ++round) {
      const uint64_t first = uint64_t{kMultiplier0} * x[0];
      const uint64_t second = uint64_t{kMultiplier1} * x[2];
      x = {low(second >> 32) ^ x[1] ^ key0, low(second), low(first >> 32) ^ x[3] ^ key1,
           low(first)};
      key0 += kKeyStep0;
      key1 += kKeyStep1;
    }
    return x;
  }
};

/// Restarts the sequence of streams. Until then the seed is 0.
void seed_random(uint64_t seed);
/// Calls take their streams in the order that they are submitted.
RandomStream next_random_stream();

}  // namespace opperf
