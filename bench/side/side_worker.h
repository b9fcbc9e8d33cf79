#pragma once

#include <memory>

#include "bench/side/side.h"

namespace opperf::bench {

/// A side's process, and the memory that it shares with the harness. It serves one case after
/// another.
class SideWorker {
 public:
  /// It takes over the process that the side has started, if that is still there.
  explicit SideWorker(const Side& side);
  SideWorker(const Side& side, std::shared_ptr<SharedMemory> memory)
      : side_(side), own_{std::move(memory)} {}

  const Side& side() const { return side_; }
  SharedMemory& memory() const { return *own_.memory; }
  bool alive() const { return own_.process && own_.process->alive() && !is_spent_; }

  /// Starts a process unless one is alive with that many threads, on those CPUs or else on all. It
  /// does not wait for it.
  void start(int threads, const std::vector<int>& cpus = {});
  /// Comes before `start`. One answer of a folder must not change the process of the next.
  void turn_to(const std::string& problem);
  void stop();
  worker::Reply ask(const worker::Request& request, TimeLimit& limit) {
    return own_.process->ask(request, limit);
  }
  /// Until the next request, so that its idle threads cannot spin.
  void suspend() {
    if (own_.process) own_.process->suspend();
  }
  std::optional<int64_t> waited_ns() const { return own_.process->waited_ns(); }

 private:
  const Side& side_;
  Started own_;
  std::vector<int> cpus_;
  std::string problem_;
  bool is_spent_ = false;  ///< its parent is to fork another
};

}  // namespace opperf::bench
