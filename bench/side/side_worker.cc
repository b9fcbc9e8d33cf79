#include "bench/side/side_worker.h"

#include "bench/machine/machine.h"

namespace opperf::bench {

SideWorker::SideWorker(const Side& side)
    : side_(side),
      own_(side.started && side.started->process ? std::move(*side.started) : Started()) {}

void SideWorker::start(int threads, const std::vector<int>& cpus) {
  const std::vector<int> wanted = std::ssize(cpus) == cpu_count() ? std::vector<int>() : cpus;
  const bool fits =
      own_.process && own_.process->alive() && own_.threads == threads && cpus_ == wanted;
  if (fits && !is_spent_) return;
  const Launch launch = launch_of(side_, threads, wanted);
  if (std::exchange(is_spent_, false) && fits) {
    try {
      TimeLimit limit{5};
      own_.process->ask({.kind = worker::Request::Kind::retire}, limit);
      return;
    } catch (const Fault&) {
      // Its last answer has left it unfit even for that.
    }
  }
  own_.process.reset();
  own_.process = std::make_unique<WorkerProcess>(launch, *own_.memory);
  own_.threads = threads;
  cpus_ = wanted;
}

void SideWorker::turn_to(const std::string& problem) {
  const std::string earlier = std::exchange(problem_, problem);
  if (side_.forks && !earlier.empty() && earlier != problem) stop();
}

void SideWorker::stop() {
  is_spent_ = side_.forks;
  is_spent_ ? suspend() : own_.process.reset();
}

}  // namespace opperf::bench
