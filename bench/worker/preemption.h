// Tells which samples lost time to another process, or to another virtual machine.
#pragma once

#include <cstdint>
#include <ctime>
#include <vector>

namespace opperf::worker {

/// Watches the threads that the process has when it is made.
class PreemptionWatch {
 public:
  PreemptionWatch();

  /// Whether a thread's CPU was taken from it since the last time that this was asked.
  bool was_preempted();

 private:
  struct Thread {
    clockid_t clock;
    int64_t wall_ns = 0;
    int64_t cpu_ns = 0;
    bool was_awake = false;  ///< for certain, at the last look
  };

  std::vector<Thread> threads_;
  int64_t preemptions_ = 0;
  int64_t sleeps_ = 0;
};

}  // namespace opperf::worker
