#include "ops/common/map_cpu.h"
#include "ops/indexing/where.h"

namespace opperf {

OPPERF_OPERATORS(registry) {
  const Cpu on(registry);
  declare_where(on);
}

}  // namespace opperf
