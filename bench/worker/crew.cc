#include "bench/worker/crew.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>

#include <filesystem>
#include <optional>
#include <thread>

#include "bench/worker/contention.h"

namespace opperf::worker {
namespace {

cpu_set_t cpus_of(pid_t thread) noexcept {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  sched_getaffinity(thread, sizeof(cpus), &cpus);
  return cpus;
}

const cpu_set_t kCpusAtLoad = cpus_of(0);

/// A provider's OpenMP may have narrowed each thread to one CPU, even before this library loaded.
cpu_set_t cpus_of_process() {
  cpu_set_t all = kCpusAtLoad;
  for (const pid_t thread : threads_of_process()) {
    const cpu_set_t cpus = cpus_of(thread);
    CPU_OR(&all, &all, &cpus);
  }
  return all;
}

/// LLVM's and Intel's runtimes have GCC's entry points too.
struct OpenMp {
  void (*parallel)(void (*)(const void*), const void*, unsigned threads, unsigned flags) = nullptr;
  int (*max_threads)() = nullptr;
  int (*thread_number)() = nullptr;
  int (*team_size)() = nullptr;
};

/// The runtime that the process has loaded already, if any. Wheels rename their copies.
OpenMp find_openmp() {
  std::string found;
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* path) {
        const std::string name = std::filesystem::path(library->dlpi_name).filename();
        const std::string stem = name.substr(0, name.find_first_of(".-"));
        if (stem != "libgomp" && stem != "libomp" && stem != "libiomp5") return 0;
        *static_cast<std::string*>(path) = library->dlpi_name;
        return 1;
      },
      &found);
  void* runtime = found.empty() ? nullptr : dlopen(found.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (runtime == nullptr) return {};
  const auto query = [&](const char* name) {
    return reinterpret_cast<int (*)()>(dlsym(runtime, name));
  };
  return {reinterpret_cast<decltype(OpenMp::parallel)>(dlsym(runtime, "GOMP_parallel")),
          query("omp_get_max_threads"), query("omp_get_thread_num"), query("omp_get_num_threads")};
}

const OpenMp& openmp() {
  static OpenMp runtime;
  if (runtime.parallel == nullptr) runtime = find_openmp();
  return runtime;
}

void run_on_helpers(int threads, const std::function<void(Part)>& work) {
  static const cpu_set_t cpus = cpus_of_process();
  const int count = std::max(1, std::min(threads, CPU_COUNT(&cpus)));
  // The caller does its own CPU's share, so that this CPU is not left to fall asleep.
  const int own = sched_getcpu();
  std::vector<std::jthread> others;
  for (int cpu = 0, index = 1; cpu < CPU_SETSIZE && index < count; ++cpu) {
    if (cpu == own || !CPU_ISSET(cpu, &cpus)) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    others.emplace_back([&work, one, part = Part{index++, count}] {
      sched_setaffinity(0, sizeof(one), &one);
      work(part);
    });
  }
  // A new thread inherits its parent's CPU, if that is pinned, and can move only once it runs.
  std::this_thread::yield();
  work({0, count});
}

}  // namespace

bool has_openmp_team() {
  if (openmp().parallel == nullptr) return false;
  const int team = openmp().max_threads();
  return team > 1 && std::ssize(threads_of_process()) >= team;
}

void run_on(Crew crew, int threads, const std::function<void(Part)>& work) {
  if (crew == Crew::helpers) return run_on_helpers(threads, work);
  if (crew == Crew::caller || openmp().parallel == nullptr) return work({});
  const auto member = [](const void* job) {
    const OpenMp& runtime = openmp();
    const Part part{runtime.thread_number != nullptr ? runtime.thread_number() : 0,
                    runtime.team_size != nullptr ? runtime.team_size() : 1};
    (*static_cast<const std::function<void(Part)>*>(job))(part);
  };
  openmp().parallel(member, &work, 0, 0);
}

}  // namespace opperf::worker
