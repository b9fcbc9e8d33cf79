#include "ops/activation/activation.h"
#include "ops/activation/div_sqrt_dim.h"
#include "ops/activation/gated.h"
#include "ops/activation/hard_sigmoid.h"
#include "ops/cuda/map_gpu.h"

namespace opperf {

OPPERF_GPU_OPERATORS(registry) {
  const Gpu on(registry);
  declare_activations(on);
  declare_hard_sigmoid(on);
  declare_gated(on);
  declare_div_sqrt_dim(on);
}

}  // namespace opperf
