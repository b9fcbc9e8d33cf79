#include "ops/binary/add_n.h"
#include "ops/binary/arithmetic.h"
#include "ops/binary/comparison.h"
#include "ops/binary/magnitude.h"
#include "ops/cuda/map_gpu.h"

namespace opperf {

OPPERF_GPU_OPERATORS(registry) {
  const Gpu on(registry);
  declare_binary_arithmetic(on);
  declare_binary_magnitude(on);
  declare_comparisons(on);
  declare_add_n(on);
}

}  // namespace opperf
