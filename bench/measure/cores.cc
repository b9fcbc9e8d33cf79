#include "bench/measure/cores.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "bench/machine/machine.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

/// The given CPUs, grouped by the core that they are threads of.
std::vector<std::vector<int>> find_cores() {
  std::map<int, std::vector<int>> by_first_thread;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &initial_cpus())) continue;
    std::ifstream siblings(
        cat("/sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"));
    int first = 0;
    by_first_thread[siblings >> first ? first : cpu].push_back(cpu);
  }
  std::vector<std::vector<int>> cores;
  cores.reserve(by_first_thread.size());
  for (auto& entry : by_first_thread) cores.push_back(std::move(entry.second));
  return cores;
}

}  // namespace

std::vector<int> choose_cpus(int count, size_t offset) {
  static const std::vector<std::vector<int>> cores = find_cores();
  std::vector<int> cpus;
  for (size_t thread = 0; !cores.empty() && std::ssize(cpus) < std::min(count, cpu_count());
       ++thread) {
    for (size_t i = 0; i < cores.size() && std::ssize(cpus) < count; ++i) {
      const std::vector<int>& core = cores[(offset % cores.size() + i) % cores.size()];
      if (thread < core.size()) cpus.push_back(core[thread]);
    }
  }
  return cpus;
}

}  // namespace opperf::bench
