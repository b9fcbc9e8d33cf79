#pragma once

#include "bench/side/plugin/library.h"
#include "bench/worker/provider.h"

namespace opperf::bench {

/// A case whose kernels are the library's. All that exist at a time are of one case.
std::unique_ptr<worker::Workload> library_workload(const KernelLibrary& library,
                                                   const worker::CaseSpec& spec);

}  // namespace opperf::bench
