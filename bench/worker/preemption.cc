#include "bench/worker/preemption.h"

#include <sys/resource.h>

#include <utility>

#include "bench/worker/contention.h"

namespace opperf::worker {
namespace {

/// The two clocks are read a moment apart, and so differ by a little in any case.
constexpr int64_t kLeastStolenNs = 20'000;

/// Linux's name for a thread's CPU clock. pthread_getcpuclockid would need the thread's handle.
clockid_t clock_of(pid_t thread) {
  constexpr unsigned kScheduledTimeOfThread = 6;
  return static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | kScheduledTimeOfThread);
}

/// Zero for a thread that has ended.
int64_t read_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

PreemptionWatch::PreemptionWatch() {
  for (const pid_t thread : threads_of_process()) threads_.push_back({clock_of(thread)});
}

bool PreemptionWatch::was_preempted() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const bool has_slept = std::exchange(sleeps_, usage.ru_nvcsw) != usage.ru_nvcsw;
  bool was_preempted = std::exchange(preemptions_, usage.ru_nivcsw) != usage.ru_nivcsw;
  for (Thread& thread : threads_) {
    const Thread before = thread;
    thread.wall_ns = read_ns(CLOCK_MONOTONIC);
    thread.cpu_ns = read_ns(thread.clock);
    const int64_t run_ns = thread.cpu_ns - before.cpu_ns;
    thread.was_awake = run_ns > 0 && !has_slept;
    // A hypervisor's share is left out of the CPU time. So is a kernel's own wait, which must
    // count.
    was_preempted |= before.was_awake && thread.was_awake &&
                     thread.wall_ns - before.wall_ns - run_ns > kLeastStolenNs;
  }
  return was_preempted;
}

}  // namespace opperf::worker
