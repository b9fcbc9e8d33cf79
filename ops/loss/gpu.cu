#include "ops/cuda/map_gpu.h"
#include "ops/loss/elementwise.h"

namespace opperf {

OPPERF_GPU_OPERATORS(registry) {
  const Gpu on(registry);
  declare_elementwise_losses(on);
}

}  // namespace opperf
