#include "ops/binary/arithmetic.h"
#include "ops/binary/comparison.h"
#include "ops/binary/magnitude.h"
#include "ops/common/map_cpu.h"

namespace opperf {

OPPERF_OPERATORS(registry) {
  const Cpu on(registry);
  declare_binary_arithmetic(on);
  declare_binary_magnitude(on);
  declare_comparisons(on);
  registry.assign(Role::add, "elemwise_add");
}

}  // namespace opperf
