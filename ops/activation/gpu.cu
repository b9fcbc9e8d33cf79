#include "ops/activation/activation.h"
#include "ops/cuda/map_gpu.h"

namespace opperf {

OPPERF_GPU_OPERATORS(registry) {
  const Gpu on(registry);
  declare_activations(on);
}

}  // namespace opperf
