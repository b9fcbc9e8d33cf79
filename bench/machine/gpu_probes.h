// The probes of a GPU. Their sizes follow from its cache and its multiprocessors.
#pragma once

#include <memory>

#include "bench/machine/probes.h"
#include "bench/machine/timers.h"
#include "bench/worker/provider.h"
#include "runtime/gpu.h"

namespace opperf::bench {

/// The worker tells its amount.
Probe gpu_probe(Device device, const GpuProbe& work);
std::unique_ptr<worker::Workload> gpu_probe_workload(const worker::CaseSpec& spec);

/// Times kernels of known duration as a case's are timed.
TimerReport check_gpu_timers(Device device);

}  // namespace opperf::bench
