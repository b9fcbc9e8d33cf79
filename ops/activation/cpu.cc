#include "ops/activation/activation.h"
#include "ops/activation/div_sqrt_dim.h"
#include "ops/activation/gated.h"
#include "ops/activation/hard_sigmoid.h"
#include "ops/common/map_cpu.h"

namespace opperf {

OPPERF_OPERATORS(registry) {
  const Cpu on(registry);
  declare_activations(on);
  declare_hard_sigmoid(on);
  declare_gated(on);
  declare_div_sqrt_dim(on);
}

}  // namespace opperf
