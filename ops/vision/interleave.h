// Moves a block of channels into adjacent lanes and back, so that a kernel that reads scattered
// pixels gets a whole vector from each.
#pragma once

#include <cstdint>

namespace opperf::vision {

/// Some channels, whose planes start `pitch` apart, in vectors of `lanes`.
struct ChannelBlock {
  int64_t channels;
  int64_t pitch;
  int64_t lanes;

  /// Fills the surplus lanes with zeros.
  void interleave(const float* planes, int64_t pixels, float* vectors) const;
  void deinterleave(const float* vectors, int64_t pixels, float* planes) const;
};

}  // namespace opperf::vision
