#pragma once

#include <cstdint>

namespace opperf::rope {

/// One vector, and the angles of its pairs.
template <class T>
struct Turn {
  const T* from;
  const T* cos;
  const T* sin;
  T* to;
  int64_t pairs;
  bool interleaved;
  T sign;  ///< -1 turns backwards, which gives the gradient
};

using TurnLoop = void (*)(const Turn<float>&);
/// That of the active SIMD target.
TurnLoop active_loop();

}  // namespace opperf::rope
