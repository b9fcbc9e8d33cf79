#include "bench/tested_worker.h"

#include <cstdlib>

#include "bench/machine.h"
#include "bench/providers.h"

namespace opperf::bench {

void TestedWorker::start(int threads) {
  if (alive() && threads_ == threads) return;
  std::vector<std::string> variables = {cat("OMP_NUM_THREADS=", threads), "OMP_DYNAMIC=false"};
  // With a CPU for each thread, pinning keeps two threads from sharing one. With fewer threads, it
  // would crowd several runs onto the same first CPUs.
  if (threads == cpu_count() && std::getenv("OMP_PROC_BIND") == nullptr)
    variables.emplace_back("OMP_PROC_BIND=true");
  stop();
  process_ = std::make_unique<WorkerProcess>(kNativeProvider, memory_, variables);
  threads_ = threads;
}

}  // namespace opperf::bench
