// Facts about the machine and the build.
#pragma once

#include <sched.h>

#include <cstdint>
#include <optional>
#include <string>

#include "reports/result.h"
#include "runtime/device.h"

namespace opperf::bench {

/// The CPUs that the process was given. Under OMP_PROC_BIND, OpenMP narrows the main thread to one
/// of them as it loads, and workers must not inherit that.
const cpu_set_t& initial_cpus();
int cpu_count();
/// OMP_NUM_THREADS if it is set; else the CPUs, as far as the control group's quota allows.
int default_threads();
/// The memory that can be taken without swapping or passing the control group's limit.
int64_t available_memory();

reports::Environment describe_environment(Device device, int threads);
/// The commit of the working directory, if it is in a git repository.
std::optional<std::string> working_commit();
/// In UTC, as ISO 8601.
std::string current_time();

}  // namespace opperf::bench
