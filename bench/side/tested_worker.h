#pragma once

#include <memory>

#include "bench/side/side.h"

namespace opperf::bench {

/// The process whose kernels are timed, and the memory that it shares with the harness.
class TestedWorker {
 public:
  explicit TestedWorker(const Side& side) : side_(side) {}

  const Side& side() const { return side_; }
  SharedMemory& memory() { return memory_; }
  bool alive() const { return process_ && process_->alive(); }

  /// Starts a process unless one with that many threads is alive. It does not wait for it.
  void start(int threads);
  void stop() { process_.reset(); }
  worker::Reply ask(const worker::Request& request, TimeLimit& limit) {
    return process_->ask(request, limit);
  }

 private:
  const Side& side_;
  SharedMemory memory_;
  std::unique_ptr<WorkerProcess> process_;
  int threads_ = 0;
};

}  // namespace opperf::bench
