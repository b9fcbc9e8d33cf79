#include "bench/side/reference_service.h"

#include "bench/machine/machine.h"
#include "bench/side/providers.h"

namespace opperf::bench {

void ReferenceService::ask(const std::string& provider,
                           const std::vector<worker::Request>& requests, double seconds) {
  std::unique_ptr<WorkerProcess>& process = processes_[provider];
  TimeLimit limit{seconds};
  try {
    if (!process || !process->alive()) {
      // Its threads must sleep, not spin, while the provider is timed.
      process = std::make_unique<WorkerProcess>(
          Launch::of(provider, {cat("OMP_NUM_THREADS=", default_threads()),
                                "OMP_WAIT_POLICY=passive", "GOMP_SPINCOUNT=0"}),
          provider == kJudgeProvider ? tested_ : memory_);
    }
    for (const worker::Request& request : requests) process->ask(request, limit);
  } catch (const Fault& fault) {
    if (fault.status() == reports::Status::wrong) throw;
    process.reset();
    throw Fault(fault.status(), cat("in the reference: ", fault.what()));
  }
}

}  // namespace opperf::bench
