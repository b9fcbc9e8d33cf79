#include "ops/activation/activation.h"
#include "ops/common/map_cpu.h"

namespace opperf {

OPPERF_OPERATORS(registry) {
  const Cpu on(registry);
  declare_activations(on);
}

}  // namespace opperf
