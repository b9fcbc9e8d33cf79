#pragma once

#include <map>
#include <memory>

#include "bench/side/worker_process.h"

namespace opperf::bench {

/// The workers of the reference and their memory, which serve one case after another.
class ReferenceService {
 public:
  /// `tested` is the memory of the provider that is checked, which judges read.
  explicit ReferenceService(const SharedMemory& tested) : tested_(tested) {}

  SharedMemory& memory() { return memory_; }
  /// Sends the requests to the provider's worker, one after another. Throws `Fault`.
  void ask(const std::string& provider, const std::vector<worker::Request>& requests,
           double seconds);

 private:
  const SharedMemory& tested_;
  SharedMemory memory_;
  std::map<std::string, std::unique_ptr<WorkerProcess>> processes_;
};

}  // namespace opperf::bench
