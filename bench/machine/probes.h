// Work of a known amount. A worker serves it as it would a provider's kernels, so it gets their
// threads, pinning and timed loop.
#pragma once

#include "bench/machine/loops.h"
#include "bench/worker/protocol.h"
#include "runtime/dtype.h"

namespace opperf::bench {

inline constexpr const char* kProbeProvider = "ceilings";

struct Probe {
  worker::CaseSpec spec;
  double amount;  ///< the bytes, operations or calls in one call, or 0 if the worker tells
  int sets = 1;   ///< as `worker::Pace::sets`
};

/// Each thread goes over its share of about `bytes`.
Probe stream_probe(Pattern pattern, int64_t bytes, int threads);
/// For float32 or float64.
Probe multiply_add_probe(DType dtype, int threads);
/// oneDNN's matrix product, for float16, bfloat16 or int8. It uses the CPU's dot-product and matrix
/// units, and is `unsupported` where it has no tuned kernel.
Probe product_probe(DType dtype, int threads);
/// A call through the runtime, of an operator whose kernel does nothing.
Probe empty_call_probe();

/// The body of the worker process. Returns its exit code.
int serve_probes();

}  // namespace opperf::bench
