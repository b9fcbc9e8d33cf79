#pragma once

#include <memory>

#include "bench/side/side.h"

namespace opperf::bench {

/// A side's process, and the memory that it shares with the harness. It serves one case after
/// another.
class SideWorker {
 public:
  explicit SideWorker(const Side& side) : side_(side) {}

  const Side& side() const { return side_; }
  SharedMemory& memory() { return memory_; }
  bool alive() const { return process_ && process_->alive(); }

  /// Starts a process unless one with that many threads is alive. It does not wait for it.
  void start(int threads);
  void stop() { process_.reset(); }
  worker::Reply ask(const worker::Request& request, TimeLimit& limit) {
    return process_->ask(request, limit);
  }
  /// Until the next request, so that its idle threads cannot spin.
  void suspend() { process_->suspend(); }

 private:
  const Side& side_;
  SharedMemory memory_;
  std::unique_ptr<WorkerProcess> process_;
  int threads_ = 0;
};

}  // namespace opperf::bench
