#pragma once

#include <cstdint>

#include "ops/common/broadcast.h"
#include "ops/common/floats.h"
#include "runtime/call.h"

namespace opperf::rope {

enum Input : uint8_t { kInput, kCos, kSin };

struct Settings {
  bool interleaved = false;

  static void describe(Fields<Settings>& f) {
    f.add("interleaved", &Settings::interleaved,
          "Pairs neighbours. Otherwise, with n angles, element i is paired with i + n.")
        .timed({"false", "true"});
  }
};

/// Which row of the tables serves each row of the input.
Strides table_rows(const Call& call);

/// One vector, and the angles of its pairs.
template <class Array, class T>
struct Turn {
  Array from;
  const T* cos;
  const T* sin;
  Array to;
  int64_t pairs;
  bool interleaved;
  T sign;  ///< -1 turns backwards, which gives the gradient
};

using TurnLoop = void (*)(const Turn<Floats, float>&);
/// That of the active SIMD target.
TurnLoop active_loop(DType dtype, bool interleaved);

}  // namespace opperf::rope
