#pragma once

#include "ops/norm/normalize.h"

namespace opperf {

struct L2Params {
  enum class Mode : uint8_t { instance, channel, spatial };

  double eps = 1e-10;
  Mode mode = Mode::instance;

  static void describe(Fields<L2Params>& f) {
    f.add("eps", &L2Params::eps, "Is added to the sum of squares.").at_least(0);
    f.choice("mode", &L2Params::mode, {"instance", "channel", "spatial"},
             "The norm covers all axes but the first, the second alone, or those after the second.")
        .timed({"instance", "channel", "spatial"});
  }
};

inline NormLayer l2_layer(const Call& call) {
  return {.shape = call.in[0].shape,
          .kept = call.out[1].shape,
          .rules = {.eps = call.params<L2Params>().eps, .is_centered = false, .is_averaged = false},
          .data = call.in[0],
          .gradient = call.is_backward ? call.in_grad[0] : Tensor(),
          .spread = call.out[1]};
}

}  // namespace opperf
