#include "bench/side/side_worker.h"

namespace opperf::bench {

void SideWorker::start(int threads) {
  if (alive() && threads_ == threads) return;
  stop();
  process_ = std::make_unique<WorkerProcess>(launch_of(side_, threads), memory_);
  threads_ = threads;
}

}  // namespace opperf::bench
