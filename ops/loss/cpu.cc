#include "ops/common/map_cpu.h"
#include "ops/loss/elementwise.h"

namespace opperf {

OPPERF_OPERATORS(registry) {
  const Cpu on(registry);
  declare_elementwise_losses(on);
}

}  // namespace opperf
