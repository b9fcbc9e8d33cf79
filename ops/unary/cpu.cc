#include "ops/common/map_cpu.h"
#include "ops/unary/arithmetic.h"
#include "ops/unary/clip.h"
#include "ops/unary/copies.h"
#include "ops/unary/exponential.h"
#include "ops/unary/special.h"
#include "ops/unary/trigonometric.h"

namespace opperf {

OPPERF_OPERATORS(registry) {
  const Cpu on(registry);
  declare_arithmetic(on);
  declare_exponential(on);
  declare_trigonometric(on);
  declare_special(on);
  declare_copies(on);
  declare_clip(on);
  registry.assign(Role::copy, "identity");
  registry.assign(Role::zeros_like, "zeros_like");
  registry.assign(Role::ones_like, "ones_like");
}

}  // namespace opperf
