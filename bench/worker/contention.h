// Tells whether other processes are taking this one's CPUs.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace opperf::worker {

std::vector<pid_t> threads_of_process();

/// A quiet machine stays under 0.08, and one with a busy process beside the worker reaches 0.5.
inline constexpr double kDisturbedShare = 0.2;

/// How long all threads of a process have been runnable but not running, if the kernel keeps count.
std::optional<int64_t> total_wait_ns(const std::string& process = "self");

class ContentionWatch {
 public:
  ContentionWatch();

  /// The time that all threads have spent runnable but not running since construction, over the
  /// wall time. Any thread's wait holds up a parallel kernel. -1 if the kernel keeps no such
  /// figures.
  double waiting_share() const;

 private:
  std::optional<int64_t> waited_ns_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace opperf::worker
