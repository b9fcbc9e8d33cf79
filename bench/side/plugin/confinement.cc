#include "bench/side/plugin/confinement.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "bench/machine/machine.h"
#include "bench/side/worker_watch.h"
#include "runtime/error.h"
#include "runtime/parse.h"

namespace opperf::bench {
namespace {

cpu_set_t first_cpus;

int64_t allowance(int64_t tensor_bytes) {
  constexpr const char* kVariable = "OPPERF_PLUGIN_MEMORY_MIB";
  const char* text = std::getenv(kVariable);
  if (text == nullptr)
    return std::min(std::max(int64_t{2} << 30, 8 * tensor_bytes), available_memory() / 2);
  try {
    const int64_t mebibytes = parse_integer(text);
    if (mebibytes < 1 || mebibytes > INT32_MAX) fail(mebibytes, " is out of range");
    return mebibytes << 20;
  } catch (const Error& error) {
    fail(kVariable, ": ", error.what());
  }
}

}  // namespace

void unpin_main_thread() {
  sched_getaffinity(0, sizeof(cpu_set_t), &first_cpus);
  sched_setaffinity(0, sizeof(cpu_set_t), &initial_cpus());
}

void return_to_first_cpu() {
  const int cpu = sched_getcpu();
  if (cpu < 0 || CPU_ISSET(cpu, &first_cpus)) return;
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(cpu_set_t), &allowed);
  if (!CPU_EQUAL(&allowed, &initial_cpus())) return;  // the library has chosen for itself
  sched_setaffinity(0, sizeof(cpu_set_t), &first_cpus);
  sched_setaffinity(0, sizeof(cpu_set_t), &allowed);
}

void bound_memory(int64_t tensor_bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_RSS, &limit);
  // The tensors are there in the shared memory, as our copies, and as the results of timed calls.
  const int64_t bytes = resident_bytes(getpid()) + 3 * tensor_bytes + allowance(tensor_bytes);
  limit.rlim_cur = std::min<rlim_t>(bytes, limit.rlim_max);
  setrlimit(RLIMIT_RSS, &limit);
}

}  // namespace opperf::bench
