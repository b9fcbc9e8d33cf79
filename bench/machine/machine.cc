#include "bench/machine/machine.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <set>

#include "bench/machine/control_group.h"
#include "bench/machine/program.h"
#include "bench/machine/system_files.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/libraries.h"
#include "runtime/text.h"

namespace opperf::bench {
namespace {

cpu_set_t cpus_at_start;

// The pre-initialisation array runs before any shared library's constructor.
void note_cpus() { sched_getaffinity(0, sizeof(cpus_at_start), &cpus_at_start); }
__attribute__((section(".preinit_array"), used)) void (*const kNoteCpus)() = note_cpus;

std::optional<std::string> first_line(const std::string& path) {
  std::string line = field(path, "");
  return line.empty() ? std::nullopt : std::optional(line);
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus_at_start)) cpus.push_back(cpu);
  }
  return cpus;
}

std::string cpu_file(const std::string& name) { return "/sys/devices/system/cpu/" + name; }

/// LLVM's runtime can stand in for GCC's, and starts and parks its threads differently.
const bool kListed = add_library("openmp", [] {
  return std::string(dlsym(RTLD_DEFAULT, "__kmpc_fork_call") != nullptr ? "llvm" : "gnu");
});

std::string cpu_name() {
  std::string name = field("/proc/cpuinfo", "model name");
  if (!name.empty()) return name;
  return cat("Arm implementer ", field("/proc/cpuinfo", "CPU implementer"), " part ",
             field("/proc/cpuinfo", "CPU part"));
}

std::string os_name() {
  utsname system{};
  uname(&system);
  std::string distribution = field("/etc/os-release", "PRETTY_NAME");
  std::erase(distribution, '"');
  return cat(distribution, ", ", system.sysname, " ", system.release, " ", system.machine);
}

reports::TextMap tuning_variables() {
  reports::TextMap variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    for (const char* prefix : {"OMP_", "GOMP_", "KMP_AFFINITY", "KMP_BLOCKTIME", "ONEDNN_", "DNNL_",
                               "OPENBLAS_", "OPPERF_SIMD", "CUDA_VISIBLE_", "OPPERF_TF32",
                               "NVIDIA_TF32_", "OPPERF_CUDA_MODULE", "OPPERF_GPU_POOL"}) {
      const size_t equals = text.find('=');
      if (text.starts_with(prefix)) variables[text.substr(0, equals)] = text.substr(equals + 1);
    }
  }
  return variables;
}

}  // namespace

const cpu_set_t& initial_cpus() { return cpus_at_start; }

int cpu_count() { return std::max(1, CPU_COUNT(&cpus_at_start)); }

std::string cpu_list() {
  const std::vector<int> cpus = allowed_cpus();
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    ranges.push_back(first == last ? to_text(cpus[first]) : cat(cpus[first], "-", cpus[last]));
  }
  return join(ranges, ",");
}

int most_threads() {
  return omp_get_max_active_levels() == 0 ? 1 : std::min(omp_get_thread_limit(), CPU_SETSIZE);
}

int default_threads() {
  if (const char* text = std::getenv("OMP_NUM_THREADS");
      text != nullptr && leading_number(text) > 0) {
    return static_cast<int>(std::min<int64_t>(leading_number(text), most_threads()));
  }
  return static_cast<int>(std::clamp<double>(cpu_quota().value_or(cpu_count()), 1,
                                             std::min(cpu_count(), most_threads())));
}

int64_t available_memory() {
  int64_t bytes = leading_number(field("/proc/meminfo", "MemAvailable")) * 1024;
  if (bytes == 0) bytes = sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(bytes, memory_left().value_or(bytes));
}

std::vector<Cache> data_caches() {
  std::map<int, Cache> levels;
  std::set<std::string> seen;
  for (const int cpu : allowed_cpus()) {
    for (int index = 0;; ++index) {
      const std::string folder = cpu_file(cat("cpu", cpu, "/cache/index", index, "/"));
      const auto level = static_cast<int>(leading_number(field(folder + "level", "")));
      if (level == 0) break;
      const int64_t bytes = leading_number(field(folder + "size", "")) * 1024;
      if (bytes == 0 || field(folder + "type", "") == "Instruction") continue;
      if (!seen.insert(cat(level, " ", field(folder + "shared_cpu_list", ""))).second) continue;
      // Where the cores differ, the largest stands for all.
      Cache& cache = levels[level];
      cache = {level, std::max(cache.bytes, bytes), cache.count + 1};
    }
  }
  std::vector<Cache> caches;
  caches.reserve(levels.size());
  for (const auto& entry : levels) caches.push_back(entry.second);
  return caches;
}

Conditions read_conditions() {
  const std::vector<int> cpus = allowed_cpus();
  const std::string cpu = cat("cpu", cpus.empty() ? 0 : cpus[0]);
  Conditions conditions{.governor = first_line(cpu_file(cpu + "/cpufreq/scaling_governor")),
                        .clock_source = first_line(
                            "/sys/devices/system/clocksource/clocksource0/current_clocksource")};
  if (const auto off = first_line(cpu_file("intel_pstate/no_turbo"))) {
    conditions.turbo = off == "0";
  } else if (const auto on = first_line(cpu_file("cpufreq/boost"))) {
    conditions.turbo = on == "1";
  }
  if (const auto on = first_line(cpu_file("smt/active"))) conditions.smt = on == "1";
  // Only x86 has such a flag.
  if (const std::string flags = field("/proc/cpuinfo", "flags"); !flags.empty())
    conditions.hypervisor = flags.find("hypervisor") != std::string::npos;
  if (double load = 0; getloadavg(&load, 1) == 1) conditions.load = load;
  // The mode in force stands in brackets.
  const std::string modes = field("/sys/kernel/mm/transparent_hugepage/enabled", "");
  if (const size_t open = modes.find('['); open != std::string::npos)
    conditions.huge_pages = modes.substr(open + 1, modes.find(']') - open - 1);
  return conditions;
}

reports::Environment describe_environment(Device device, int threads) {
  reports::Environment environment{.opperf = OPPERF_VERSION,
                                   .cpu = cpu_name(),
                                   .cpus = cpu_count(),
                                   .threads = threads,
                                   .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                   .os = os_name(),
                                   .compiler = OPPERF_COMPILER,
                                   .libraries = library_versions(),
                                   .variables = tuning_variables()};
  if (device.is_gpu()) {
    environment.gpu = gpu_backend().facts(device.index).name;
    environment.libraries.merge(gpu_backend().library_versions());
  }
  return environment;
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* found) {
        if (std::filesystem::is_regular_file(library->dlpi_name)) {
          static_cast<std::vector<std::string>*>(found)->push_back(
              std::filesystem::absolute(library->dlpi_name));
        }
        return 0;
      },
      &paths);
  return paths;
}

std::string loaded_library(std::string_view stem) {
  for (const std::string& path : loaded_libraries()) {
    if (std::string_view(path).substr(path.rfind('/') + 1).starts_with(stem)) return path;
  }
  return "";
}

std::optional<std::string> working_commit() {
  try {
    return std::string(trim(output_of({"git", "rev-parse", "--verify", "--quiet", "HEAD"})));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string current_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace opperf::bench
