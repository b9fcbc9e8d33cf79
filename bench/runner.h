// Takes a case through its steps: inputs, check, timing, and a second check on fresh inputs.
#pragma once

#include <memory>

#include "bench/oracle.h"

namespace opperf::bench {

struct RunOptions {
  Device device;
  /// Check on ordinary and hard inputs, and time nothing.
  bool verify = false;
  bool whole_call = false;
  worker::Sampling sampling;
  CheckOptions check;
  uint64_t seed = 0;
  double timeout_seconds = 60;
};

/// A result with everything that is known before the case runs.
reports::CaseResult blank_result(const Case& described, Device device, int threads);

class Runner {
 public:
  explicit Runner(const RunOptions& options) : options_(options) {}

  /// Whatever goes wrong with the case becomes its status. Throws only `Interrupted`.
  reports::CaseResult run(const Case& chosen, int threads);

 private:
  class Trial;
  void start_worker(int threads);

  RunOptions options_;
  SharedMemory memory_;
  ReferenceService reference_{memory_};
  std::unique_ptr<WorkerProcess> worker_;
  int worker_threads_ = 0;
};

}  // namespace opperf::bench
