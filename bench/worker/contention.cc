#include "bench/worker/contention.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace opperf::worker {

std::vector<pid_t> threads_of_process() {
  std::vector<pid_t> threads;
  std::error_code unreadable;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", unreadable))
    threads.push_back(std::stoi(task.path().filename()));
  return threads;
}

std::optional<int64_t> total_wait_ns(const std::string& process) {
  std::optional<int64_t> total;
  std::error_code unreadable;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + process + "/task", unreadable)) {
    int64_t running = 0;
    int64_t waiting = 0;
    if (std::ifstream(task.path() / "schedstat") >> running >> waiting && running > 0) {
      total = total.value_or(0) + waiting;
    }
  }
  return total;
}

ContentionWatch::ContentionWatch()
    : waited_ns_(total_wait_ns()), start_(std::chrono::steady_clock::now()) {}

double ContentionWatch::waiting_share() const {
  const std::optional<int64_t> waited = total_wait_ns();
  const std::chrono::duration<double, std::nano> wall = std::chrono::steady_clock::now() - start_;
  if (!waited || !waited_ns_) return -1;
  return std::max(0.0, static_cast<double>(*waited - *waited_ns_) / wall.count());
}

}  // namespace opperf::worker
