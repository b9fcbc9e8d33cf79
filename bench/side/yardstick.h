// Another side's results, for an operator that has no reference.
#pragma once

#include "bench/operands/layout.h"
#include "bench/side/worker_process.h"

namespace opperf::bench {

struct Yardstick {
  Launch launch;
  std::string ctx;
  int threads = 1;
  double timeout_seconds = 0;

  /// Runs the passes on the operands in `layout`, in a process that ends before it returns. Gives
  /// the number of passes that went well: 0, 1, or 2 with the backward one. With `refuses_nan`, a
  /// NaN among the results is a failure, since it would match any other.
  size_t compute(const Layout& layout, const SharedMemory& memory, uint64_t seed,
                 bool with_backward, bool refuses_nan) const;
};

}  // namespace opperf::bench
