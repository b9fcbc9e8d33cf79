// What the kernels of moe_route share between devices.
#pragma once

#include "runtime/call.h"

namespace opperf::route {

enum Output : uint8_t { kWeights, kExperts, kOrder, kEnds };

struct Settings {
  int64_t k = 2;
  bool renormalize = true;

  static void describe(Fields<Settings>& f) {
    f.add("k", &Settings::k, "The number of experts that each token goes to.").at_least(1);
    f.add("renormalize", &Settings::renormalize,
          "Makes the weights of a token's experts sum to 1.");
  }
};

}  // namespace opperf::route
