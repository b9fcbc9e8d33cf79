#include "bench/side/worker_watch.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "reports/units.h"
#include "runtime/text.h"

namespace opperf::bench {

int64_t resident_bytes(pid_t process) {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream(cat("/proc/", process, "/statm")) >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

std::optional<std::string> find_excess_memory(pid_t process) {
  rlimit limit{};
  if (prlimit(process, RLIMIT_RSS, nullptr, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
      static_cast<rlim_t>(resident_bytes(process)) <= limit.rlim_cur)
    return std::nullopt;
  return cat("the worker was stopped for taking more than ",
             reports::bytes_text(static_cast<double>(limit.rlim_cur)),
             " of memory; OPPERF_PLUGIN_MEMORY_MIB sets a library's allowance");
}

void forget_old_output(int log) {
  constexpr off_t kKeptBytes = 1 << 16;
  struct stat status {};
  if (fstat(log, &status) == 0 && status.st_size > kKeptBytes)
    fallocate(log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, status.st_size - kKeptBytes);
}

}  // namespace opperf::bench
