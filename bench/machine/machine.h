// Facts about the machine and the build.
#pragma once

#include <sched.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reports/result.h"
#include "runtime/device.h"

namespace opperf::bench {

/// The CPUs that the process was given. Under OMP_PROC_BIND, OpenMP narrows the main thread to one
/// of them as it loads, and workers must not inherit that.
const cpu_set_t& initial_cpus();
int cpu_count();
/// Those CPUs, such as `0-3,8`.
std::string cpu_list();
/// The largest team that OpenMP grants.
int most_threads();
/// OMP_NUM_THREADS if it is set; else the CPUs, as far as the control group's quota allows.
int default_threads();
/// The memory that can be taken without swapping or passing the control group's limit.
int64_t available_memory();

struct Cache {
  int level = 0;
  int64_t bytes = 0;  ///< of one
  int count = 0;      ///< among the CPUs that the process was given
};
/// As the system reports them, the smallest first. It may report none.
std::vector<Cache> data_caches();

/// What makes timing noisy, as far as the system tells.
struct Conditions {
  std::optional<std::string> governor;
  std::optional<bool> turbo;
  std::optional<bool> smt;
  std::optional<bool> hypervisor;
  std::optional<double> load;  ///< over the last minute
  std::optional<std::string> clock_source;
  std::optional<std::string> huge_pages;
};
Conditions read_conditions();

reports::Environment describe_environment(Device device, int threads);
/// The paths of the shared libraries in this process.
std::vector<std::string> loaded_libraries();
/// The one whose name starts so, or nothing.
std::string loaded_library(std::string_view stem);

/// The commit of the working directory, if it is in a git repository.
std::optional<std::string> working_commit();
/// In UTC, as ISO 8601.
std::string current_time();

}  // namespace opperf::bench
