#include "ops/cuda/map_gpu.h"
#include "ops/indexing/where.h"

namespace opperf {

OPPERF_GPU_OPERATORS(registry) {
  const Gpu on(registry);
  declare_where(on);
}

}  // namespace opperf
