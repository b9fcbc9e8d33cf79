#pragma once

#include "bench/side/plugin/library.h"
#include "bench/worker/provider.h"

namespace opperf::bench {

/// A case whose kernels are the library's. Only one may exist at a time.
std::unique_ptr<worker::Workload> library_workload(const KernelLibrary& library,
                                                   const worker::CaseSpec& spec);

}  // namespace opperf::bench
