#pragma once

#include <memory>

#include "bench/worker_process.h"

namespace opperf::bench {

/// The process whose kernels are timed, and the memory that it shares with the harness.
class TestedWorker {
 public:
  SharedMemory& memory() { return memory_; }
  bool alive() const { return process_ && process_->alive(); }

  /// Starts a process unless one with that many threads is alive. It does not wait for it.
  void start(int threads);
  void stop() { process_.reset(); }
  worker::Reply ask(const worker::Request& request, TimeLimit& limit) {
    return process_->ask(request, limit);
  }

 private:
  SharedMemory memory_;
  std::unique_ptr<WorkerProcess> process_;
  int threads_ = 0;
};

}  // namespace opperf::bench
