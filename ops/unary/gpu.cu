#include "ops/cuda/map_gpu.h"
#include "ops/unary/arithmetic.h"
#include "ops/unary/clip.h"
#include "ops/unary/copies.h"
#include "ops/unary/exponential.h"
#include "ops/unary/special.h"
#include "ops/unary/trigonometric.h"

namespace opperf {

OPPERF_GPU_OPERATORS(registry) {
  const Gpu on(registry);
  declare_arithmetic(on);
  declare_exponential(on);
  declare_trigonometric(on);
  declare_special(on);
  declare_copies(on);
  declare_clip(on);
}

}  // namespace opperf
